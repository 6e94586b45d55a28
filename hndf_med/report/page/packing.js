// The inverse of report/packing.py.

async function inflate(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);

  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

/** Readers of the meshes that share one triangle list, and of values on their vertices. */
async function readTopology(packed) {
  const faces = new Int32Array(await inflate(packed.faces));
  const walk = new Int32Array(await inflate(packed.walk));

  async function readField({ data, low, step }) {
    const bytes = new Uint8Array(await inflate(data)); // all the low bytes, then all the high bytes
    const values = new Float32Array(bytes.length / 2);
    const channels = low.length;

    let at = 0;
    for (let channel = 0; channel < channels; channel++) {
      let level = 0;
      for (const vertex of walk) {
        const zigzag = bytes[at] | (bytes[values.length + at] << 8);
        level += (zigzag >> 1) ^ -(zigzag & 1);
        values[vertex * channels + channel] = low[channel] + level * step;
        at++;
      }
    }
    return values;
  }

  const readMesh = async (vertices) => new Mesh(await readField(vertices), faces);
  return { readField, readMesh };
}

async function readMask({ data, shape, to_patient: toPatient, to_voxel: toVoxel }) {
  return new Mask(new Uint8Array(await inflate(data)), shape, toPatient, toVoxel);
}

/** A report.packing.PackedPieces, as a layer for both the viewer and the slices. */
async function readPieces({ mask, topology, vertices, inside, legend, large }) {
  const { readMesh } = await readTopology(topology);
  const key = { rgb: DROPPED_RGB, label: legend };
  return { mask: await readMask(mask), mesh: await readMesh(vertices), paint: plainPaint(key.rgb), key, inside, large };
}
