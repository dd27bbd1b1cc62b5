(() => {
  const byId = (id) => document.getElementById(id);
  const control = (row) => row.querySelector("input, select");
  const axes = [...document.querySelectorAll(".axis")], looks = [...document.querySelectorAll(".look")];
  const say = (text) => (byId("message").textContent = text);
  const wanted = () => Object.fromEntries(looks.map((row) => [row.dataset.look, Number(control(row).value)]));
  let values = {}; // The setting that is shown.
  let start = {}, held = null; // The one from which the slider in hand, or the worded sliders, set out.

  async function post(action, question) {
    const response = await fetch(`/${action}${location.search}`, { method: "POST", body: JSON.stringify(question) })
      .catch(() => Promise.reject(new Error("isptune explore has stopped.")));
    if (!response.ok) throw new Error(await response.text());
    if (response.headers.get("Content-Type") !== "application/json") return new Uint8Array(await response.arrayBuffer());
    const answer = await response.json();
    if (answer.refusal) throw new Error(answer.refusal);
    return answer;
  }

  /** A queue that runs one task at a time, and keeps only the newest of those that wait. */
  function newestOnly() {
    let waiting = null, running = null;
    async function drain() {
      while (waiting) {
        const task = waiting;
        waiting = null;
        await task().catch((error) => say(error.message));
      }
      running = null;
    }
    return (task) => {
      waiting = task ?? waiting;
      return (running ??= Promise.resolve().then(drain));
    };
  }
  const change = newestOnly(), score = newestOnly();

  async function showPicture() {
    const shot = viewer.shot, bytes = await post("picture", { values, sheet: viewer.shots.indexOf(shot) });
    const end = bytes.indexOf(10), about = JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)));
    const [width, height] = shot.dataset.size.split(" ").map(Number), image = new ImageData(width, height);
    for (let from = end + 1, to = 0; to < image.data.length; to += 4) {
      image.data[to] = bytes[from++];
      image.data[to + 1] = bytes[from++];
      image.data[to + 2] = bytes[from++];
      image.data[to + 3] = 255;
    }
    for (const other of document.querySelectorAll("canvas[data-layer]")) other.width = 0;
    const drawn = bytes.length > end + 1; // A held-out frame has no picture until it is rendered.
    const context = Object.assign(shot.querySelector("canvas"), { width: drawn * width, height }).getContext("2d");
    context.putImageData(image, 0, 0);
    if (!about.sure && !byId("ungreyed").checked) {
      context.fillStyle = "#80808070";
      context.fillRect(0, 0, width, height);
    }
    const state = about.rendered ? "Rendered" : !drawn ? "Not rendered" : about.sure ? "Predicted" : "Predicted, unsure";
    for (const option of document.querySelectorAll("option[value=preview]:is(#left *, #right *)")) option.text = state;
    const error = about.error < 1 ? `: expected error ${(255 * about.error).toFixed(1)} of 255` : "";
    byId("trust").textContent = about.rendered ? "Rendered by the ISP" : state + error;
    byId("trust").className = `badge ${about.rendered ? "good" : about.sure ? "warn" : "bad"}`;
    byId("lift").hidden = about.sure;
    byId("scores").classList.toggle("unsure", !about.sure);
    viewer.draw();
  }

  async function showScores() {
    const answer = await post("measure", { values });
    const cell = (tag, textContent, className = "") => Object.assign(document.createElement(tag), { textContent, className });
    byId("scores").tBodies[0].replaceChildren(...answer.scores.map(({ name, score, change, tone, met }) => {
      const row = document.createElement("tr");
      row.append(cell("th", name), cell("td", score, "n"), cell("td", change, `n ${tone}`));
      row.append(cell("td", met === null ? "" : met ? "Pass" : "Fail", `n ${met ? "good" : "bad"}`));
      return row;
    }));
    byId("source").textContent = answer.note ?? (answer.rendered ? "from the ISP" : "predicted");
    for (const row of looks) {
      const steps = answer.looks[row.dataset.look];
      row.querySelector("output").textContent = Math.abs(steps) < 0.05 ? "0" : `${steps > 0 ? "+" : "−"}${Math.abs(steps).toFixed(1)}`;
    }
  }

  function showUnmet(unmet) {
    for (const row of looks) {
      const reason = unmet[row.dataset.look];
      Object.assign(row.querySelector("p"), { hidden: !reason, textContent: reason ?? "" });
    }
  }

  /** Take the server's setting. The slider in hand is not pulled back while it is dragged. */
  async function show(state, inHand) {
    values = state.values;
    for (const row of axes) {
      const { at, text, moved, idle } = state.positions[row.dataset.axis];
      if (row !== inHand) control(row).value = Math.round(at * row.dataset.steps);
      control(row).disabled = idle;
      control(row).setAttribute("aria-valuetext", text);
      row.querySelector("output").textContent = text;
      row.classList.toggle("moved", moved);
      row.classList.toggle("idle", idle);
    }
    if (!state.unmet) for (const row of looks) control(row).value = 0;
    showUnmet(state.unmet ?? {});
    await showPicture();
    score(showScores);
  }

  function takeUp(what) {
    if (held !== what) [start, held] = [values, what];
    say("");
  }

  for (const row of axes) {
    const move = (inHand) => () => change(async () => {
      takeUp(row);
      const position = control(row).value / row.dataset.steps;
      await show(await post("move", { values: start, axis: Number(row.dataset.axis), position }), inHand);
    });
    Object.assign(control(row), { oninput: move(row), onchange: move(null) });
  }
  for (const row of looks) {
    control(row).oninput = () => change(async () => {
      takeUp(looks);
      await show(await post("steer", { values: start, looks: wanted() }));
    });
  }

  const reset = () => change(async () => {
    takeUp(null);
    await show(await post("state", {}));
  });
  const redraw = () => change().then(() => change(showPicture));

  /** A button's action, on the setting that the sliders have come to. */
  function act(id, action) {
    byId(id).onclick = async () => {
      byId(id).disabled = true;
      await change().then(action).catch((error) => say(`Not done: ${error.message}`));
      byId(id).disabled = false;
    };
  }
  act("render", async () => {
    say("The ISP is rendering…");
    const { unmet } = await post("render", { values, start, looks: wanted(), sheet: viewer.shots.indexOf(viewer.shot) });
    showUnmet(unmet);
    await redraw();
    await score(showScores);
    say(`Rendered. The previews now use it too${Object.keys(unmet).length ? ", so moving the look again may do better" : ""}.`);
  });
  act("save", async () => {
    const { path, said } = await post("save", { values });
    say(`Saved as ${path}. ${said}.`);
  });
  byId("reset").onclick = reset;
  byId("ungreyed").onchange = redraw;
  byId("stage").addEventListener("shot", redraw);

  reset().then(() => post("isp", {})).then(
    () => (byId("render").disabled = false),
    (error) => Object.assign(byId("no-isp"), { hidden: false, textContent: `No real renders: ${error.message}.` }),
  );
})();
