// The slice viewer. Points are in voxels from the corner of the scan, so the first voxel's centre is at 0.5.

const ZOOM_STEP = 1.25;
const PIXELS_PER_MM = { least: 0.2, most: 100 };
const WHEEL_PER_SLICE = 40; // a notch of a mouse wheel is more than this, and a touchpad adds up to it
const OUTLINE_PIXELS = 1.25;
const MARKER_MM = 9; // the radius of the ring around a doubt

const byId = (id) => document.getElementById(id);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

class Viewer {
  constructor() {
    this.canvas = byId("canvas");
    this.scene = null;
    this.showsOutlines = true;
    this.wheelTravel = 0;
    this.listenToMouse();
    this.listenToControls();
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  /** Show a scene from `loadScene`, or nothing for null. */
  show(scene) {
    this.scene = scene;
    byId("spots").replaceChildren(...(scene?.spots ?? []).map((spot) => this.makeSpotButton(spot)));
    if (scene) this.reset();
    else this.draw();
  }

  /** Go to where the case opens: its first doubt, or else the joint. */
  reset() {
    const { views, closeUp, start, spots } = this.scene;
    const [black, white] = this.scene.window;
    this.view = views[0];
    this.level = (black + white) / 2;
    this.width = white - black;
    this.centre = start.map((index) => index + 0.5);
    this.fit(closeUp);
    if (spots[0]?.is_exact) this.goTo(start);
    else this.draw();
  }

  goTo(voxel) {
    this.centre = voxel.map((index) => index + 0.5);
    this.draw();
  }

  /** Fill the canvas with a box of the scene, given as a start and a stop for each axis, and stay on this slice. */
  fit(box) {
    const [across, down, along] = this.view.axes;
    const millimetres = (axis) => (box[axis][1] - box[axis][0]) * this.scene.spacing[axis];
    this.zoom = Math.min(this.canvas.clientHeight / millimetres(down), this.canvas.clientWidth / millimetres(along));
    this.centre = box.map(([start, stop], axis) => (axis === across ? this.centre[axis] : (start + stop) / 2));
  }

  showWhole() {
    this.fit(this.scene.shape.map((size) => [0, size]));
    this.draw();
  }

  /** Return a point of the scene as [slice, row, column] of the present view. */
  inView(point) {
    const { axes, flips } = this.view;
    return axes.map((axis, along) => (flips[along] ? this.scene.shape[axis] - point[axis] : point[axis]));
  }

  get sliceCount() {
    return this.scene.shape[this.view.axes[0]];
  }

  get sliceIndex() {
    return clamp(Math.floor(this.inView(this.centre)[0]), 0, this.sliceCount - 1);
  }

  /** Move the centre by [slices, rows, columns] of the present view, but never out of the scan. */
  move(steps) {
    this.view.axes.forEach((axis, along) => {
      const moved = this.centre[axis] + (this.view.flips[along] ? -steps[along] : steps[along]);
      this.centre[axis] = clamp(moved, 0.5, this.scene.shape[axis] - 0.5);
    });
    this.draw();
  }

  scroll(slices) {
    this.move([slices, 0, 0]);
  }

  /** Drag the picture by so many pixels of the screen. */
  pan(right, down) {
    const [rowPixels, columnPixels] = this.voxelPixels();
    this.move([0, -down / rowPixels, -right / columnPixels]);
  }

  /** Zoom about a point that is so many pixels from the middle of the canvas. */
  zoomBy(factor, right = 0, down = 0) {
    const before = this.zoom;
    this.zoom = clamp(before * factor, PIXELS_PER_MM.least, PIXELS_PER_MM.most);
    const growth = this.zoom / before - 1;
    this.pan(-right * growth, -down * growth);
  }

  /** Set the grey level that is shown as middle grey, and the range of levels from black to white. */
  setWindow(level, width) {
    this.level = clamp(level, 0, 255);
    this.width = clamp(width, 4, 400);
    this.draw();
  }

  toggleOutlines() {
    this.showsOutlines = !this.showsOutlines;
    this.draw();
  }

  nextPlane() {
    const { views } = this.scene;
    this.view = views[(views.indexOf(this.view) + 1) % views.length];
    this.draw();
  }

  /** Return the height and the width of a voxel on the screen. */
  voxelPixels() {
    return this.view.axes.slice(1).map((axis) => this.zoom * this.scene.spacing[axis]);
  }

  draw() {
    const { canvas } = this;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio); // this also clears it
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    this.updateControls();
    if (!this.scene) return;
    const context = canvas.getContext("2d");
    const slice = cutSlice(this.scene, this.view, this.sliceIndex);
    const toScreen = this.sliceToScreen();
    context.setTransform(toScreen);
    context.drawImage(this.applyWindow(slice), 0, 0);
    context.resetTransform();
    context.lineWidth = OUTLINE_PIXELS * devicePixelRatio;
    context.lineCap = "square";
    if (this.showsOutlines) {
      this.drawOutlines(context, slice, toScreen);
      this.drawMarkers(context, toScreen);
    }
  }

  sliceToScreen() {
    const [, row, column] = this.inView(this.centre);
    const [rowPixels, columnPixels] = this.voxelPixels();
    return new DOMMatrix()
      .translate(this.canvas.width / 2, this.canvas.height / 2)
      .scale(columnPixels * devicePixelRatio, rowPixels * devicePixelRatio)
      .translate(-column, -row);
  }

  applyWindow({ width, height, grey }) {
    const black = this.level - this.width / 2;
    const image = new ImageData(width, height);
    for (let pixel = 0; pixel < grey.length; pixel++) {
      const shown = (255 * (grey[pixel] - black)) / this.width;
      image.data[4 * pixel] = image.data[4 * pixel + 1] = image.data[4 * pixel + 2] = shown;
      image.data[4 * pixel + 3] = 255;
    }
    const picture = new OffscreenCanvas(width, height);
    picture.getContext("2d").putImageData(image, 0, 0);
    return picture;
  }

  drawOutlines(context, slice, toScreen) {
    for (const [label, outline] of traceOutlines(slice, this.scene.jointLabels)) {
      const onScreen = new Path2D();
      onScreen.addPath(outline, toScreen);
      context.strokeStyle = `rgb(${this.scene.colours[label - 1]})`;
      context.stroke(onScreen);
    }
  }

  drawMarkers(context, toScreen) {
    context.strokeStyle = "white";
    context.setLineDash([3, 8]);
    for (const { voxel } of this.scene.spots.filter((spot) => spot.is_exact)) {
      const [slice, row, column] = this.inView(voxel.map((index) => index + 0.5));
      if (Math.floor(slice) !== this.sliceIndex) continue;
      const { x, y } = toScreen.transformPoint({ x: column, y: row });
      context.beginPath();
      context.arc(x, y, MARKER_MM * this.zoom * devicePixelRatio, 0, 2 * Math.PI);
      context.stroke();
    }
  }

  updateControls() {
    const [across, down, along] = this.scene ? this.view.sides : ["", "", ""];
    byId("side-top").textContent = down.charAt(0);
    byId("side-bottom").textContent = down.charAt(1);
    byId("side-left").textContent = along.charAt(0);
    byId("side-right").textContent = along.charAt(1);
    byId("outlines").checked = this.showsOutlines;
    byId("display").hidden = !this.scene;
    byId("position").textContent = "";
    if (!this.scene) return;
    const direction = across && `, from ${across[0]} to ${across[1]}`;
    byId("position").textContent = `${this.view.name} ${this.sliceIndex + 1} of ${this.sliceCount}${direction}`;
    byId("slice").max = this.sliceCount - 1;
    byId("slice").value = this.sliceIndex;
    byId("level").value = this.level;
    byId("width").value = this.width;
  }

  makeSpotButton({ text, voxel }) {
    const button = document.createElement("button");
    button.textContent = `Go to: ${text}`;
    button.addEventListener("click", () => this.goTo(voxel));
    return button;
  }

  /** Do what a key stands for, and say whether it stands for anything. */
  press({ key, shiftKey }) {
    const panKeys = { ArrowUp: [0, 40], ArrowDown: [0, -40], ArrowLeft: [40, 0], ArrowRight: [-40, 0] };
    const actions = {
      arrowup: () => this.scroll(-1),
      arrowdown: () => this.scroll(1),
      pageup: () => this.scroll(-5),
      pagedown: () => this.scroll(5),
      "+": () => this.zoomBy(ZOOM_STEP),
      "=": () => this.zoomBy(ZOOM_STEP),
      "-": () => this.zoomBy(1 / ZOOM_STEP),
      b: () => this.setWindow(this.level + (shiftKey ? 8 : -8), this.width),
      c: () => this.setWindow(this.level, this.width * (shiftKey ? 1.15 : 1 / 1.15)),
      o: () => this.toggleOutlines(),
      p: () => this.nextPlane(),
      w: () => this.showWhole(),
      0: () => this.reset(),
    };
    const action = shiftKey && panKeys[key] ? () => this.pan(...panKeys[key]) : actions[key.toLowerCase()];
    if (action && this.scene) action();
    return Boolean(action);
  }

  listenToMouse() {
    const listen = (type, handle) => this.canvas.addEventListener(type, (event) => this.scene && handle(event));
    listen("contextmenu", (event) => event.preventDefault());
    listen("dblclick", () => this.reset());
    listen("wheel", (event) => this.turnWheel(event));
    listen("pointerdown", (event) => {
      this.canvas.setPointerCapture(event.pointerId);
      this.pointer = event;
    });
    listen("pointermove", (event) => this.drag(event));
  }

  turnWheel(event) {
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) {
      const factor = ZOOM_STEP ** clamp(-event.deltaY / WHEEL_PER_SLICE, -1, 1);
      this.zoomBy(factor, event.offsetX - this.canvas.clientWidth / 2, event.offsetY - this.canvas.clientHeight / 2);
      return;
    }
    this.wheelTravel += event.deltaY;
    if (Math.abs(this.wheelTravel) >= WHEEL_PER_SLICE) {
      this.scroll(Math.sign(this.wheelTravel));
      this.wheelTravel = 0;
    }
  }

  drag(event) {
    if (!this.canvas.hasPointerCapture(event.pointerId)) return;
    const right = event.clientX - this.pointer.clientX;
    const down = event.clientY - this.pointer.clientY;
    this.pointer = event;
    const isRightButton = event.buttons & 2;
    if (isRightButton || event.shiftKey) this.setWindow(this.level + down / 2, this.width + right / 2);
    else this.pan(right, down);
  }

  listenToControls() {
    const onInput = (id, handle) => byId(id).addEventListener("input", (event) => handle(Number(event.target.value)));
    onInput("slice", (index) => this.scroll(index - this.sliceIndex));
    onInput("level", (level) => this.setWindow(level, this.width));
    onInput("width", (width) => this.setWindow(this.level, width));
    onInput("outlines", () => this.toggleOutlines());
    for (const button of byId("display").querySelectorAll("button")) {
      button.addEventListener("click", () => this.press({ key: button.value }));
    }
  }
}
