// A model's K × rows × columns arrays, read one matrix at a time, however they came.

const SAMPLED_MATRICES = 24;
const SAMPLED_CELLS = 20_000;

/** Takes the API's sparse `{shape, indices, values}`, or a dense `{shape, strides, values}`. */
export class Matrices {
  constructor(array) {
    [this.count, this.height, this.width] = array.shape;
    this.array = array;
    if (!array.indices) return;
    // Entries come in row-major order, so those of matrix k lie from first[k] to first[k + 1].
    this.first = new Int32Array(this.count + 1);
    for (const k of array.indices[0]) this.first[k + 1]++;
    for (let k = 0; k < this.count; k++) this.first[k + 1] += this.first[k];
  }

  /** Matrix k as rows, with entry (i, j) multiplied by `unit(i, j)`. */
  at(k, unit = () => 1) {
    const { indices, strides, values } = this.array;
    const rows = Array.from({ length: this.height }, () => new Array(this.width).fill(0));
    if (indices) {
      for (let entry = this.first[k]; entry < this.first[k + 1]; entry++) {
        const [i, j] = [indices[1][entry], indices[2][entry]];
        rows[i][j] = values[entry] * unit(i, j);
      }
      return rows;
    }
    rows.forEach((row, i) => {
      const start = k * strides[0] + i * strides[1];
      for (let j = 0; j < this.width; j++) row[j] = values[start + j * strides[2]] * unit(i, j);
    });
    return rows;
  }

  /** Entry (i, j) of every matrix. */
  course(i, j) {
    const { indices, strides, values } = this.array;
    const course = new Array(this.count).fill(0);
    if (!indices) return course.map((_, k) => values[k * strides[0] + i * strides[1] + j * strides[2]]);
    for (let entry = 0; entry < values.length; entry++) {
      if (indices[1][entry] === i && indices[2][entry] === j) course[indices[0][entry]] = values[entry];
    }
    return course;
  }

  /** The Frobenius distance of each matrix after the first from the one before. */
  changes(unit) {
    let before = this.at(0, unit);
    return Array.from({ length: this.count - 1 }, (_, k) => {
      const after = this.at(k + 1, unit);
      let sum = 0;
      for (let i = 0; i < this.height; i++) {
        for (let j = 0; j < this.width; j++) sum += (after[i][j] - before[i][j]) ** 2;
      }
      before = after;
      return Math.sqrt(sum);
    });
  }

  /** One end of a colour scale for every matrix. */
  colourLimit(unit) {
    const { indices, values } = this.array;
    if (indices) return colourLimit(values.map((value, entry) => value * unit(indices[1][entry], indices[2][entry])));
    const sampled = Math.min(this.count, SAMPLED_MATRICES);
    const limits = Array.from({ length: sampled }, (_, index) => {
      const k = Math.floor((index * this.count) / sampled);
      return colourLimit(this.at(k, unit).flat(), 0);
    });
    return Math.max(...limits) || 1;
  }
}

/** A sparse two-dimensional array as rows. */
export function dense({ shape, indices, values }) {
  return new Matrices({ shape: [1, ...shape], indices: [values.map(() => 0), ...indices], values }).at(0);
}

/** The [i, j] of the largest entry off the diagonal. */
export function strongest(rows) {
  let [best, largest] = [[0, 0], 0];
  rows.forEach((row, i) =>
    row.forEach((value, j) => {
      if (i !== j % rows.length && Math.abs(value) > largest) [best, largest] = [[i, j], Math.abs(value)];
    }),
  );
  return best;
}

/** Where a colour scale should end: the largest size, or the 99.5th percentile of many, so outliers do not bleach the rest. */
export function colourLimit(values, ifEmpty = 1) {
  const stride = Math.ceil(values.length / SAMPLED_CELLS) | 1;
  const sizes = [];
  for (let index = 0; index < values.length; index += stride) if (values[index]) sizes.push(Math.abs(values[index]));
  return Float64Array.from(sizes).sort()[Math.floor(0.995 * sizes.length)] ?? ifEmpty;
}
