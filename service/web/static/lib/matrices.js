// The API's sparse arrays, read one matrix at a time so that K × n × n is never held dense.

const SAMPLE = 20_000;

/** The matrices of a sparse K × rows × columns array, with entry (i, j) multiplied by `unit(i, j)`. */
export class Matrices {
  constructor({ shape, indices, values }, unit = () => 1) {
    [this.count, this.height, this.width] = shape;
    [this.ks, this.is, this.js] = indices;
    this.values = new Float64Array(values.length);
    // Entries come in row-major order, so those of matrix k lie from first[k] to first[k + 1].
    this.first = new Int32Array(this.count + 1);
    for (let entry = 0; entry < values.length; entry++) {
      this.values[entry] = values[entry] * unit(this.is[entry], this.js[entry]);
      this.first[this.ks[entry] + 1]++;
    }
    for (let k = 0; k < this.count; k++) this.first[k + 1] += this.first[k];
  }

  /** Matrix k as rows. */
  at(k) {
    const rows = Array.from({ length: this.height }, () => new Array(this.width).fill(0));
    for (let entry = this.first[k]; entry < this.first[k + 1]; entry++) {
      rows[this.is[entry]][this.js[entry]] = this.values[entry];
    }
    return rows;
  }

  /** Entry (i, j) of every matrix. */
  course(i, j) {
    const course = new Array(this.count).fill(0);
    for (let entry = 0; entry < this.values.length; entry++) {
      if (this.is[entry] === i && this.js[entry] === j) course[this.ks[entry]] = this.values[entry];
    }
    return course;
  }

  /** The Frobenius distance of each matrix after the first from the one before. */
  changes() {
    const difference = new Float64Array(this.height * this.width);
    const add = (k, sign) => {
      for (let entry = this.first[k]; entry < this.first[k + 1]; entry++) {
        difference[this.is[entry] * this.width + this.js[entry]] += sign * this.values[entry];
      }
    };
    return Array.from({ length: this.count - 1 }, (_, k) => {
      difference.fill(0);
      add(k + 1, 1);
      add(k, -1);
      return Math.sqrt(difference.reduce((sum, value) => sum + value * value, 0));
    });
  }

  /** The (i, j) of the largest entry off the diagonal. */
  strongest() {
    let best = { i: 0, j: 0, size: 0 };
    this.values.forEach((value, entry) => {
      const [i, j, size] = [this.is[entry], this.js[entry], Math.abs(value)];
      if (i !== j && size > best.size) best = { i, j, size };
    });
    return best;
  }
}

/** A sparse two-dimensional array as rows. */
export function dense({ shape, indices, values }) {
  return new Matrices({ shape: [1, ...shape], indices: [values.map(() => 0), ...indices], values }).at(0);
}

/** Where a colour scale should end: the largest size, or the 99.5th percentile of many, so outliers do not bleach the rest. */
export function colourLimit(values) {
  const stride = Math.ceil(values.length / SAMPLE) | 1;
  const sizes = [];
  for (let index = 0; index < values.length; index += stride) if (values[index]) sizes.push(Math.abs(values[index]));
  return Float64Array.from(sizes).sort()[Math.floor(0.995 * sizes.length)] ?? 1;
}
