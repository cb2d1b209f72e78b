// The voxels of one case, from the script that `susan/reports/slice_data.py` wrote.

/** Load a case's script, and return its content with `grey` and `labels` as arrays of one byte a voxel. */
async function loadScene(address) {
  const content = await runDataScript(address);
  const [grey, labels] = await Promise.all([decodeSlices(content), inflate(content.labels)]);
  return { ...content, grey, labels };
}

function runDataScript(address) {
  const script = document.createElement("script");
  return new Promise((resolve, reject) => {
    script.addEventListener("slices", (event) => resolve(event.detail));
    script.addEventListener("load", reject); // this comes second, unless the file is damaged
    script.addEventListener("error", reject);
    script.src = address;
    document.head.append(script);
  }).finally(() => script.remove());
}

async function decodeSlices({ shape: [count, height, width], slices }) {
  const grey = new Uint8Array(count * height * width);
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  for (const [index, uri] of slices.entries()) {
    const bitmap = await createImageBitmap(await (await fetch(uri)).blob());
    context.drawImage(bitmap, 0, 0);
    bitmap.close();
    const rgba = context.getImageData(0, 0, width, height).data;
    const start = index * height * width;
    for (let pixel = 0; pixel < height * width; pixel++) grey[start + pixel] = rgba[4 * pixel];
  }
  return grey;
}

async function inflate(base64) {
  const packed = await fetch(`data:application/octet-stream;base64,${base64}`);
  const unpacked = new Response(packed.body.pipeThrough(new DecompressionStream("deflate")));
  return new Uint8Array(await unpacked.arrayBuffer());
}

/** Return one slice of a view as {width, height, grey, labels}, row by row. */
function cutSlice(scene, view, index) {
  const sceneStrides = [scene.shape[1] * scene.shape[2], scene.shape[2], 1];
  const sizes = view.axes.map((axis) => scene.shape[axis]);
  const offset = (along, position) =>
    sceneStrides[view.axes[along]] * (view.flips[along] ? sizes[along] - 1 - position : position);
  const [, height, width] = sizes;
  const grey = new Uint8Array(width * height);
  const labels = new Uint8Array(width * height);
  for (let row = 0; row < height; row++) {
    const rowStart = offset(0, index) + offset(1, row);
    for (let column = 0; column < width; column++) {
      const voxel = rowStart + offset(2, column);
      grey[row * width + column] = scene.grey[voxel];
      labels[row * width + column] = scene.labels[voxel];
    }
  }
  return { width, height, grey, labels };
}

/** Return a map from each label of a slice to the path along its voxels' edges, in voxels from the top left corner. */
function traceOutlines({ width, height, labels }, jointLabels) {
  const paths = new Map();
  const labelAt = (row, column) =>
    row >= 0 && row < height && column >= 0 && column < width ? labels[row * width + column] : 0;
  // An edge between two labels is drawn once: as cartilage where it is that, and otherwise as the higher label.
  const rank = (label) => label + (jointLabels.includes(label) ? 256 : 0);
  const addEdge = (one, other, x, y, toX, toY) => {
    if (one === other) return;
    const label = rank(one) > rank(other) ? one : other;
    if (!paths.has(label)) paths.set(label, new Path2D());
    paths.get(label).moveTo(x, y);
    paths.get(label).lineTo(toX, toY);
  };
  for (let row = 0; row <= height; row++) {
    for (let column = 0; column <= width; column++) {
      const label = labelAt(row, column);
      addEdge(label, labelAt(row - 1, column), column, row, column + 1, row);
      addEdge(label, labelAt(row, column - 1), column, row, column, row + 1);
    }
  }
  return paths;
}
