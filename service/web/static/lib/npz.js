// The service's NPZ is a zip archive with no compression, so an array can be read in place.

const ZIP_HEADER_BYTES = 30;

/** The `{shape, strides, values}` of the first array in the archive, which is of float64. */
export function firstArray(buffer) {
  const view = new DataView(buffer);
  const npy = ZIP_HEADER_BYTES + view.getUint16(26, true) + view.getUint16(28, true); // past the name and the extra field
  const start = npy + 10 + view.getUint16(npy + 8, true);
  const header = new TextDecoder().decode(buffer.slice(npy + 10, start));
  if (!header.includes("'<f8'")) throw new Error("The server sent the matrices in a form that this page cannot read.");
  const shape = header.match(/'shape': \((.*?)\)/)[1].match(/\d+/g).map(Number);
  const product = (sizes) => sizes.reduce((total, size) => total * size, 1);
  const fortran = header.includes("'fortran_order': True");
  const strides = shape.map((_, axis) => product(fortran ? shape.slice(0, axis) : shape.slice(axis + 1)));
  return { shape, strides, values: new Float64Array(buffer.slice(start, start + 8 * product(shape))) };
}
