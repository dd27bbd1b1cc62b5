/**
 * The viewer of the report, the comparison and the live page.
 *
 * A scale counts the screen's own pixels for each of the picture's. From 100% up it is a whole number and
 * nothing is smoothed, so noise is shown as it is. The pictures are the <img> and <canvas> elements of each
 * `.shot`: `data-box` is the part of the frame that one covers, and `data-file` the file with all its pixels.
 */
const viewer = (() => {
  const byId = (id) => document.getElementById(id);
  const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
  const stage = byId("stage"), screen = byId("screen"), map = byId("map"), split = byId("split");
  const shots = [...document.querySelectorAll(".shot")];
  const zooms = [...document.querySelectorAll("[data-zoom]")];
  const MAX_SCALE = 32, MAP_SIDE = 132, BLINK_MS = 500, ERROR_DOUBLINGS = 2;
  const live = !shots[0].querySelector("img"); // The live page draws its pictures as they come into view.
  const SIDES = ["left", "right"];
  const files = new Map(), pointers = new Map();
  let shot = shots[0];
  let wanted = null; // The scale that was asked for, or 0 to fit the frame.
  let scale = 1, centre = [0, 0], origin = [0, 0];
  let alone = null; // The side that fills the stage during a blink.
  let timer = null, gesture = null;

  const numbers = (text) => text.split(" ").map(Number);
  const frame = () => numbers(shot.dataset.size);
  const room = () => [screen.width, screen.height];
  const fitting = () => Math.min(...room().map((side, i) => side / frame()[i]));
  const chosen = (side) => byId(side).value;

  /** A layer's pictures, coarsest first. The file beside the page is read only once its pixels are needed. */
  function parts(layer) {
    const found = [];
    for (const source of shot.querySelectorAll(`[data-layer="${layer}"]`)) {
      const box = numbers(source.dataset.box), file = source.dataset.file;
      const width = source.naturalWidth ?? source.width;
      if (width) found.push({ source, box, exact: !file && width === box[2], density: width / box[2] });
    }
    const file = shot.querySelector(`[data-layer="${layer}"][data-file]`)?.dataset.file;
    if (file && found.length && scale > found[0].density && !covered(found)) {
      if (!files.has(file)) files.set(file, Object.assign(new Image(), { onload: draw, src: file }));
    }
    const whole = files.get(file);
    const fits = whole?.complete && `${whole.naturalWidth} ${whole.naturalHeight}` === shot.dataset.size;
    return fits ? [{ source: whole, box: [0, 0, ...frame()], exact: true }] : found;
  }

  /** The part of the frame that is on the stage: left, top, right, bottom. */
  function visible() {
    const from = origin.map((at) => Math.max(-at / scale, 0));
    return [...from, ...origin.map((at, i) => Math.min((room()[i] - at) / scale, frame()[i]))];
  }

  function covered(found) {
    const [left, top, right, bottom] = visible();
    return found.some(({ exact, box: [x, y, w, h] }) => exact && x <= left && y <= top && x + w >= right && y + h >= bottom);
  }

  function paint(context, layer, operation = "source-over") {
    const found = parts(layer);
    for (const [n, { source, box: [x, y, w, h], exact }] of found.entries()) {
      context.save();
      // An operation such as a difference must meet each pixel once, so later parts are cut out of this one.
      for (const { box } of found.slice(n + 1)) {
        context.beginPath();
        context.rect(0, 0, ...room());
        context.rect(origin[0] + box[0] * scale, origin[1] + box[1] * scale, box[2] * scale, box[3] * scale);
        if (scale >= 1 || operation !== "source-over") context.clip("evenodd");
      }
      context.globalCompositeOperation = operation;
      context.imageSmoothingEnabled = !exact || scale % 1 !== 0;
      context.imageSmoothingQuality = "high";
      context.drawImage(source, origin[0] + x * scale, origin[1] + y * scale, w * scale, h * scale);
      context.restore();
    }
  }

  function place() {
    const ratio = devicePixelRatio, [width, height] = frame();
    const across = Math.floor(stage.clientWidth * ratio), tallest = clamp(0.72 * innerHeight, 260, 720);
    stage.style.height = `${Math.round(clamp((stage.clientWidth * height) / width, 260, tallest))}px`;
    Object.assign(screen, { width: across, height: Math.floor(stage.clientHeight * ratio) });
    Object.assign(screen.style, { width: `${screen.width / ratio}px`, height: `${screen.height / ratio}px` });
    // Until one is asked for, the scale is the whole number that about fills the stage. Only the live page shrinks.
    const unasked = Math.max(1.15 * fitting(), live ? 0 : 1);
    const asked = clamp((wanted ?? (unasked < 1 ? 0 : unasked)) || fitting(), Math.min(fitting(), 1), MAX_SCALE);
    scale = asked < 1 || gesture?.pinch ? asked : (wanted ? Math.round : Math.floor)(asked);
    centre = centre.map((at, i) => {
      const half = Math.min(room()[i] / scale, frame()[i]) / 2;
      return clamp(at, half, frame()[i] - half);
    });
    origin = centre.map((at, i) => Math.round(room()[i] / 2 - at * scale));
  }

  function drawPictures(error) {
    const context = screen.getContext("2d");
    const divider = alone ? (alone === "left") * screen.width : Math.round((screen.width * split.value) / 100);
    for (const side of SIDES) {
      if (divider === (side === "left" ? 0 : screen.width)) continue;
      context.save();
      context.beginPath();
      context.rect(...(side === "left" ? [0, 0, divider] : [divider, 0, screen.width]), screen.height);
      context.clip();
      paint(context, chosen(side));
      if (error) paint(context, "target", "difference");
      context.restore();
    }
    context.globalCompositeOperation = "lighter";
    for (let n = 0; error && n < ERROR_DOUBLINGS; n++) context.drawImage(screen, 0, 0);
    context.globalAlpha = 0.65;
    if (byId("masked").checked) paint(context, "mask", "multiply");
  }

  /** It lies below the stage, where it hides nothing. */
  function drawMap(layers) {
    const [left, top, right, bottom] = visible(), [width, height] = frame();
    const found = layers.find(([first]) => first?.box[2] === width && first.box[3] === height);
    map.hidden = !found || (right - left > width - 1 && bottom - top > height - 1);
    if (map.hidden) return;
    const side = Math.min(MAP_SIDE, stage.clientWidth / 4), factor = (side * devicePixelRatio) / Math.max(width, height);
    Object.assign(map, { width: Math.ceil(width * factor), height: Math.ceil(height * factor) });
    map.style.width = `${map.width / devicePixelRatio}px`;
    const context = map.getContext("2d");
    context.imageSmoothingQuality = "high";
    context.drawImage(found[0].source, 0, 0, map.width, map.height);
    context.lineWidth = 1.5 * devicePixelRatio;
    const outline = (colour, box) => {
      context.strokeStyle = colour;
      context.strokeRect(...box.map((x) => x * factor));
    };
    for (const { box, source } of found.slice(1)) if (source.src) outline("#ffd23f", box);
    outline("#fff", [left, top, right - left, bottom - top]);
  }

  function draw() {
    if (!stage.clientWidth) return; // Hidden, as in a closed preview pane.
    place();
    const error = byId("error").checked && parts("target").length > 0;
    drawPictures(error);
    const found = SIDES.map((side) => parts(chosen(side)));
    drawMap([found[1], found[0], parts(shot.querySelector("[data-layer]")?.dataset.layer)]);
    const waiting = live && !found.flat().length;
    byId("scale").hidden = waiting;
    for (const [n, side] of SIDES.entries()) {
      const tag = byId(`${side}-tag`), state = !found[n].length && !waiting ? ": no picture" : error ? ": error" : "";
      tag.textContent = byId(side).selectedOptions[0].text + state;
      tag.hidden = Boolean(alone) && alone !== side;
    }
    const partly = found.some((list) => list.length && !covered(list));
    const caveat = scale < 1 ? "shrunk, which hides noise" : !partly ? "" : live ? "loading" :
      `only the map's yellow boxes hold all the pixels${files.size ? " in this copy" : ""}`;
    byId("scale").textContent = `${Math.round(100 * scale)}%${caveat && `: ${caveat}`}`;
    stage.style.setProperty("--split", `${split.value}%`);
    stage.classList.toggle("pans", !map.hidden);
    byId("divider").hidden = split.disabled = Boolean(alone);
    byId("blink").setAttribute("aria-pressed", Boolean(alone));
    for (const button of zooms) {
      const own = Number(button.dataset.zoom);
      button.setAttribute("aria-pressed", wanted === 0 || (wanted === null && scale < 1) ? !own : own === scale);
    }
    for (const other of shots) other.setAttribute("aria-pressed", other === shot);
    stage.dispatchEvent(new Event("drawn"));
  }

  /** From the stage's middle to a pointer, in the screen's pixels. */
  function offset({ clientX, clientY }) {
    const box = screen.getBoundingClientRect();
    return [clientX - box.left, clientY - box.top].map((at, i) => at * devicePixelRatio - room()[i] / 2);
  }

  /** Zoom so that what is at `anchor`, an offset, stays there. */
  function zoom(next, anchor = [0, 0]) {
    const point = centre.map((at, i) => at + anchor[i] / scale);
    wanted = next && clamp(next, Math.min(fitting(), 1), MAX_SCALE);
    place();
    centre = point.map((at, i) => at - anchor[i] / scale);
    draw();
  }

  function show(next) {
    const before = frame();
    shot = next;
    if (`${before}` !== `${frame()}` || shot.dataset.centre) startPlace();
    draw();
    stage.dispatchEvent(new Event("shot"));
  }

  function startPlace() {
    centre = shot.dataset.centre ? numbers(shot.dataset.centre) : frame().map((side) => side / 2);
  }

  function flip() {
    alone = alone === "right" ? "left" : "right";
    draw();
  }

  function blink() {
    clearInterval(timer);
    if (alone) alone = null;
    else [alone, timer] = ["right", setInterval(flip, BLINK_MS)];
    draw();
  }

  /** One pointer pans or moves the divider, and two pinch. */
  function startGesture(target) {
    const [a, b] = [...pointers.values()];
    const kind = b ? "pinch" : target === byId("divider") || (map.hidden && !alone) ? "divide" : "pan";
    const at = b ? a.map((x, i) => (x + b[i]) / 2) : a;
    const gap = b && Math.hypot(a[0] - b[0], a[1] - b[1]);
    const before = gesture?.split ?? split.value;
    if (b) split.value = before; // The first finger of a pinch may have dragged the divider.
    gesture = { [kind]: true, gap, scale, split: before, point: centre.map((x, i) => x + at[i] / scale) };
  }

  stage.onpointerdown = (event) => {
    if (event.target === map || event.button) return;
    pointers.set(event.pointerId, offset(event));
    stage.setPointerCapture(event.pointerId);
    startGesture(event.target);
  };
  stage.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    pointers.set(event.pointerId, offset(event));
    if (!gesture) return;
    const [a, b] = [...pointers.values()];
    if (gesture.divide) split.value = 50 + (100 * a[0]) / screen.width;
    else {
      if (b) {
        wanted = (gesture.scale * Math.hypot(a[0] - b[0], a[1] - b[1])) / (gesture.gap || 1);
        place();
      }
      centre = gesture.point.map((x, i) => x - (b ? (a[i] + b[i]) / 2 : a[i]) / scale);
    }
    draw();
  };
  stage.onpointerup = stage.onpointercancel = (event) => {
    pointers.delete(event.pointerId);
    gesture = null; // The finger that is left after a pinch moves nothing.
    draw();
  };
  stage.ondblclick = (event) => {
    if (event.target !== map) zoom(scale < 1 ? 1 : scale < 8 ? scale * 2 : 0, offset(event));
  };
  stage.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom((wanted || scale) * Math.exp(-clamp(event.deltaY, -40, 40) / 100), offset(event));
  };
  map.onpointerdown = map.onpointermove = (event) => {
    if (!event.buttons || pointers.size) return;
    map.setPointerCapture(event.pointerId);
    const box = map.getBoundingClientRect();
    centre = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height].map((x, i) => x * frame()[i]);
    draw();
  };

  const pan = (x, y) => () => {
    centre = centre.map((at, i) => at + ([x, y][i] * room()[i]) / 8 / scale);
    draw();
  };
  const turn = (by) => () => show(shots.at((shots.indexOf(shot) + by) % shots.length));
  const keys = {
    ArrowLeft: pan(-1, 0), ArrowRight: pan(1, 0), ArrowUp: pan(0, -1), ArrowDown: pan(0, 1),
    "+": () => zoom(scale < 1 ? Math.min(2 * scale, 1) : 2 * scale), "-": () => zoom(scale > 1 ? Math.floor(scale / 2) : scale / 2),
    0: () => zoom(0), 1: () => zoom(1), 2: () => zoom(2), 4: () => zoom(4), 8: () => zoom(8),
    b: blink, " ": () => (clearInterval(timer), flip()), Escape: () => alone && blink(),
    PageDown: turn(1), PageUp: turn(-1),
  };
  Object.assign(keys, { "=": keys["+"], B: blink });
  byId("viewer").onkeydown = (event) => {
    const own = event.target.matches("select, input") || (event.key === " " && event.target !== stage);
    if (own || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
    event.preventDefault();
    keys[event.key]();
  };

  // After a click on a button the keys go to the stage, so the space bar blinks and does not press it again.
  addEventListener("click", (event) => event.detail && event.target.closest("button") && stage.focus({ preventScroll: true }));
  for (const button of zooms) button.onclick = () => zoom(Number(button.dataset.zoom));
  for (const button of shots) button.onclick = () => show(button);
  for (const id of [...SIDES, "error", "masked"]) byId(id).onchange = draw;
  addEventListener("DOMContentLoaded", () => document.querySelectorAll("[data-show]").forEach((button) => {
    const layer = button.dataset.show, having = (one) => one.querySelector(`[data-layer="${layer}"]`);
    button.hidden = !shots.some(having);
    button.onclick = () => {
      byId("right").value = layer;
      show(having(shot) ? shot : shots.find(having));
      byId("viewer").scrollIntoView();
    };
  }));
  for (const link of document.querySelectorAll("[data-shot]")) link.onclick = () => show(shots[link.dataset.shot]);
  byId("blink").onclick = blink;
  split.oninput = draw;
  for (const name of ["load", "resize"]) addEventListener(name, draw);
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(stage.parentElement);

  startPlace();
  draw();
  return { draw, show, shots, visible, startPlace, get shot() { return shot; }, get scale() { return scale; } };
})();
