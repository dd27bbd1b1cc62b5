(() => {
  const byId = (id) => document.getElementById(id);
  const stage = byId("stage"), split = byId("split");
  const shots = [...document.querySelectorAll(".shot")];
  const zooms = [...document.querySelectorAll("[data-zoom]")];
  const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
  const picture = (layer) => shot.querySelector(`[data-layer="${layer}"]`);
  const MAX_ZOOM = 32;
  let shot = shots[0], zoom = 1, drag = null;
  let centre = [0.5, 0.5]; // The point of the picture in the middle of the stage, as shares of its sides.
  let size = [1, 1];

  function layOut() {
    const { naturalWidth: width, naturalHeight: height } = shot.querySelector("img");
    if (!width) return;
    stage.style.aspectRatio = Math.max(width / height, 1);
    const room = [stage.clientWidth, stage.clientHeight];
    if (!room[0] || !room[1]) return; // Hidden, as in a closed preview pane.
    const scale = zoom * Math.min(room[0] / width, room[1] / height);
    size = [width * scale, height * scale];
    centre = centre.map((at, i) => {
      const half = Math.min(room[i] / size[i] / 2, 0.5);
      return clamp(at, half, 1 - half);
    });
    const style = {
      x: `${room[0] / 2 - centre[0] * size[0]}px`,
      y: `${room[1] / 2 - centre[1] * size[1]}px`,
      width: `${size[0]}px`,
      split: `${split.value}%`,
      rendering: scale >= 2 ? "pixelated" : "auto",
    };
    for (const [name, value] of Object.entries(style)) stage.style.setProperty(`--${name}`, value);
    stage.classList.toggle("zoomed", zoom > 1);
    for (const button of zooms) button.setAttribute("aria-pressed", Number(button.dataset.zoom) === zoom);
  }

  function show(id, source) {
    byId(id).hidden = !source;
    if (source) byId(id).src = source.src;
  }

  function choose() {
    const error = byId("error").checked && picture("target");
    for (const side of ["left", "right"]) {
      show(`${side}-image`, picture(byId(side).value));
      byId(`${side}-tag`).textContent = byId(side).selectedOptions[0].text + (error ? ": error" : "");
    }
    show("target-image", error);
    show("mask-image", byId("masked").checked && picture("mask"));
    stage.classList.toggle("error", Boolean(error));
    for (const other of shots) other.setAttribute("aria-pressed", other === shot);
    layOut();
  }

  /** Zoom so that what is under the pointer stays there. */
  function zoomAt(event, factor) {
    const box = stage.getBoundingClientRect(), next = clamp(factor, 1, MAX_ZOOM);
    const offset = [event.clientX - box.left - box.width / 2, event.clientY - box.top - box.height / 2];
    centre = centre.map((at, i) => at + (offset[i] / size[i]) * (1 - zoom / next));
    zoom = next;
    layOut();
  }

  function move(event) {
    if (!drag) return;
    if (drag.pans) {
      centre = [event.clientX - drag.x, event.clientY - drag.y].map((way, i) => drag.centre[i] - way / size[i]);
    } else {
      const box = stage.getBoundingClientRect();
      split.value = (100 * (event.clientX - box.left)) / box.width;
    }
    layOut();
  }

  stage.onpointerdown = (event) => {
    drag = { pans: zoom > 1 && event.target !== byId("divider"), x: event.clientX, y: event.clientY, centre };
    stage.setPointerCapture(event.pointerId);
  };
  stage.onpointermove = move;
  stage.onpointerup = stage.onpointercancel = () => (drag = null);
  stage.ondblclick = (event) => zoomAt(event, zoom < 8 ? zoom * 2 : 1);
  stage.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoomAt(event, zoom * Math.exp(-clamp(event.deltaY, -40, 40) / 100));
  };
  for (const button of zooms) {
    button.onclick = () => {
      zoom = Number(button.dataset.zoom);
      layOut();
    };
  }
  for (const button of shots) {
    button.onclick = () => {
      shot = button;
      choose();
    };
  }
  for (const id of ["left", "right", "error", "masked"]) byId(id).onchange = choose;
  split.oninput = layOut;
  addEventListener("load", layOut);
  new ResizeObserver(layOut).observe(stage);
  choose();
})();
