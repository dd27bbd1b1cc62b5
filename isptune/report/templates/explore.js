(() => {
  const byId = (id) => document.getElementById(id);
  const control = (row) => row.querySelector("input, select");
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const axes = [...document.querySelectorAll(".axis")], looks = [...document.querySelectorAll(".look")];
  const header = document.querySelector("header").dataset;
  const WHOLE = 300_000, OVERVIEW = 600, UNDOS = 100, REST_MS = 200; // A frame of fewer pixels is fetched whole.
  const ARROWS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10 };
  const say = (text, tone = "note") => Object.assign(byId("message"), { textContent: text, className: tone });
  const wanted = () => Object.fromEntries(looks.map((row) => [row.dataset.look, Number(control(row).value)]));
  let frame = 0, about = null; // The frame that is open, and what the server says of it.
  let values = {}; // The setting that is shown.
  let start = {}, held = null; // The one from which the control in hand, or the looks, set out.
  let pixels = new ImageData(1, 1); // Of the picture that came last.
  let renders = 0; // A real render outdates every picture.
  let real = true; // Whether the ISP made the picture that is shown.
  let prepared = null, resting = null; // The view that the server has prepared, and the timer that waits for one to stay.
  const undos = JSON.parse(sessionStorage.undos ?? "{}"); // Earlier settings, for each gain of a table.

  /** Each picture is read into the memory of the last, which takes a third of the time. */
  async function withPixels(answer, body) {
    const [height, width] = answer.size, reader = body.getReader();
    if (pixels.width !== width || pixels.height !== height) pixels = new ImageData(width, height);
    for (let at = 0, chunk; (chunk = (await reader.read()).value); at += chunk.length) pixels.data.set(chunk, at);
    return answer;
  }

  async function post(action, question) {
    const request = { method: "POST", headers: { Edition: header.edition }, body: JSON.stringify({ frame, ...question }) };
    const response = await fetch(`/${action}${location.search}`, request)
      .catch(() => Promise.reject(new Error("isptune explore has stopped. Start it again to go on from here.")));
    if (!response.ok) throw new Error(await response.text());
    if (response.headers.has("About")) return withPixels(JSON.parse(response.headers.get("About")), response.body);
    const answer = await response.json();
    if (answer.outdated) {
      sessionStorage.news = "The run was tuned again, and this is its new result. ";
      location.reload();
      await new Promise(() => {});
    }
    if (answer.refusal) throw new Error(answer.refusal);
    return answer;
  }

  /** Runs one task at a time. Of those that wait under one key, only the newest is kept. */
  function queue() {
    const waiting = new Map();
    let running = null;
    async function drain() {
      for (const [key, task] of waiting) {
        waiting.delete(key);
        await task().catch((error) => say(error.message, "bad"));
      }
      running = null;
    }
    const add = (key, task) => {
      if (task) waiting.set(key, task);
      return (running ??= Promise.resolve().then(drain));
    };
    return Object.assign(add, { waiting });
  }
  const change = queue(), score = queue();

  /** The pictures that the stage needs now: a layer, which of its canvases, and what to ask for. */
  function needed() {
    const [height, width] = about.size, [left, top, right, bottom] = viewer.visible(), whole = [0, 0, height, width];
    const [y, x] = [top, left].map(Math.floor), small = height * width <= WHOLE;
    const part = [y, x, Math.min(Math.ceil(bottom), height) - y, Math.min(Math.ceil(right), width) - x];
    const view = small ? { window: whole } : { window: part, scale: Math.min(viewer.scale, 1) };
    const shown = ["preview", byId("left").value, byId("right").value, byId("error").checked && "target"];
    const fixed = about.layers.filter((layer) => shown.includes(layer));
    const overview = { window: whole, scale: Math.min(OVERVIEW / Math.max(height, width), 1) };
    return [
      ["preview", 1, { ...view, values }],
      ...fixed.map((layer) => [layer, 1, view]),
      ...(small ? [] : ["best", ...fixed]).map((layer) => [layer, 0, overview]),
    ];
  }

  function showTrust({ rendered, sure, error }) {
    const state = rendered ? "Rendered" : sure ? "Predicted" : "Predicted, unsure";
    for (const option of document.querySelectorAll(".controls option[value=preview]")) option.text = state;
    const expected = error < 1 ? `: expected error ${(255 * error).toFixed(1)} of 255` : "";
    byId("trust").textContent = rendered ? "Rendered by the ISP" : state + expected;
    byId("trust").className = `badge ${rendered ? "good" : sure ? "warn" : "bad"}`;
    byId("lift").hidden = sure;
    real = rendered;
  }

  async function showPictures() {
    if (!about || viewer.shot !== viewer.shots[frame]) return;
    const shot = viewer.shot, greyed = !byId("ungreyed").checked;
    clearTimeout(resting);
    for (const [layer, which, question] of needed()) {
      const canvas = shot.querySelectorAll(`[data-layer=${layer}]`)[which], key = JSON.stringify([question, renders, greyed]);
      if (canvas.dataset.key === key) continue;
      canvas.dataset.key = key;
      document.body.classList.add("loading");
      const answer = await post("picture", { ...question, text: layer }).catch((error) => {
        canvas.width = 0; // What it holds is of another setting.
        document.body.classList.remove("loading");
        viewer.draw();
        throw error;
      });
      const context = canvas.getContext("2d"), { width, height } = pixels, [y, x, h, w] = question.window;
      if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
      canvas.dataset.box = `${x} ${y} ${w} ${h}`;
      context.putImageData(pixels, 0, 0);
      if (layer === "preview") showTrust(answer);
      if (layer === "preview" && !answer.sure && greyed) {
        context.fillStyle = "#80808070";
        context.fillRect(0, 0, width, height);
      }
      document.body.classList.remove("loading");
      viewer.draw();
    }
    if (real) resting = setTimeout(() => score("prepare", prepare), REST_MS);
  }

  /** While the ISP's own picture is looked at, the server gets ready for a slider. */
  async function prepare() {
    if (!about || viewer.shot !== viewer.shots[frame]) return;
    const [[, , { window, scale }]] = needed(), key = JSON.stringify([frame, window, scale, renders]);
    if (prepared === key) return;
    prepared = key;
    await post("prepare", { window, scale });
  }
  const redraw = () => change("pictures", showPictures);

  async function showScores() {
    for (let last = null; last !== values; await change()) { // Scoring would slow a slider down, so it waits for a rest.
      last = values;
      await new Promise((done) => setTimeout(done, REST_MS));
    }
    if (!about) return;
    const scored = values, answer = await post("measure", { values });
    if (scored !== values || change.waiting.size) return void rescore();
    const cell = (tag, textContent, className = "") => element(tag, { textContent, className });
    byId("scores").tBodies[0].replaceChildren(...answer.scores.map(({ name, score, change, tone, met }) => {
      const row = element("tr", { title: name });
      row.append(cell("th", name), cell("td", score, "n"), cell("td", change, `n ${tone}`));
      row.append(cell("td", met === null ? "" : met ? "Pass" : "Fail", `n ${met ? "good" : "bad"}`));
      return row;
    }));
    byId("scores").classList.toggle("unsure", !answer.sure);
    byId("source").textContent = answer.note ?? (answer.rendered ? "from the ISP" : "predicted");
    const tone = !answer.sure ? "warn" : answer.failing ? "bad" : "good";
    Object.assign(byId("spec"), { textContent: answer.spec, className: `badge ${tone}` });
    byId("load").replaceChildren(byId("load").options[0], ...answer.others.map((name) => new Option(name, name)));
    for (const row of looks) {
      const steps = answer.looks[row.dataset.look];
      row.querySelector("output").textContent = Math.abs(steps) < 0.05 ? "0" : `${steps > 0 ? "+" : "−"}${Math.abs(steps).toFixed(1)}`;
    }
    document.body.classList.toggle("stale", score.waiting.has("scores"));
  }
  function rescore() {
    document.body.classList.add("stale");
    return score("scores", showScores);
  }

  function showUnmet(unmet) {
    for (const row of looks) {
      const reason = unmet[row.dataset.look];
      Object.assign(row.querySelector("p"), { hidden: !reason, textContent: reason ?? "" });
    }
  }

  /** Take the server's setting. A control that is in hand, or whose own move still waits, is not pulled back. */
  async function show(state, inHand) {
    values = state.values;
    if (state.note) say(state.note);
    for (const row of axes) {
      const { at, text, moved, idle } = state.positions[row.dataset.axis], typed = row.querySelector(".typed");
      if (row !== inHand && !change.waiting.has(row)) control(row).value = Math.round(at * row.dataset.steps);
      if (!typed.dataset.edited) typed.value = text;
      control(row).disabled = typed.disabled = idle;
      control(row).setAttribute("aria-valuetext", text);
      row.classList.toggle("moved", moved);
      row.classList.toggle("idle", idle);
    }
    if (!state.unmet && !change.waiting.has(looks)) for (const row of looks) control(row).value = 0;
    showUnmet(state.unmet ?? {});
    byId("undo").disabled = !undos[about.gain]?.length;
    sessionStorage.undos = JSON.stringify(undos);
    rescore();
    await showPictures();
  }

  /** Ask for another setting. All that one control does until it is let go is one step to undo. */
  async function alter(action, question, what = null, inHand = null) {
    const fresh = !what || held !== what, from = fresh ? values : start;
    say("");
    rescore();
    const state = await post(action, { values: question.presses ? values : from, ...question });
    if (fresh) undos[about.gain] = [...(undos[about.gain] ?? []).slice(-UNDOS), values];
    [start, held] = [from, what];
    await show(state, inHand);
  }
  const restore = async (setting) => ((held = null), show(await post("state", { values: setting })));

  for (const row of axes) {
    const axis = Number(row.dataset.axis), typed = row.querySelector(".typed");
    const move = (inHand) => () => {
      const position = control(row).value / row.dataset.steps;
      change(row, async () => {
        await alter("move", { axis, position }, row, inHand);
        if (!inHand) held = null;
      });
    };
    Object.assign(control(row), { oninput: move(row), onchange: move(null) });
    let presses = 0; // Counted here and stepped by the server, so that none is lost to rounding or to a late answer.
    control(row).onkeydown = (event) => {
      if (!Object.hasOwn(ARROWS, event.key) || event.target.type !== "range") return;
      event.preventDefault();
      presses += ARROWS[event.key];
      change(control(row), async () => {
        const question = { axis, presses };
        presses = 0;
        if (question.presses) await alter("move", question, control(row));
      });
    };
    typed.oninput = () => (typed.dataset.edited = true);
    typed.onchange = () => {
      const text = typed.value;
      delete typed.dataset.edited;
      change(typed, () => alter("move", { axis, text }).catch((error) => restore(values).then(() => say(error.message, "bad"))));
    };
    typed.onblur = () => delete typed.dataset.edited;
  }
  for (const row of looks) control(row).oninput = () => change(looks, () => alter("steer", { looks: wanted() }, looks));

  /** Open the viewer's frame at the setting that was left for its gain. */
  async function open() {
    const shot = viewer.shot, before = about;
    [frame, about] = [viewer.shots.indexOf(shot), null];
    history.replaceState(null, "", `#${frame}`);
    for (const canvas of document.querySelectorAll(".shot canvas")) canvas.remove();
    Object.assign(byId("trust"), { textContent: "Reading the frame…", className: "badge" });
    document.body.classList.add("loading");
    about = await post("open", {}).catch((error) => {
      document.body.classList.remove("loading");
      Object.assign(byId("trust"), { textContent: "No picture", className: "badge bad" });
      throw error;
    });
    for (const layer of [...about.layers, "preview"].flatMap((layer) => [layer, layer])) {
      const canvas = shot.appendChild(element("canvas", { width: 0, hidden: true }));
      Object.assign(canvas.dataset, { layer, box: "0 0 1 1" });
    }
    shot.dataset.size = `${about.size[1]} ${about.size[0]}`;
    byId("error").parentElement.hidden = !about.layers.includes("target");
    const tuned = about.gain ? `Tuned for ${about.gain}` : "table" in header && "Single setting";
    for (const option of document.querySelectorAll(".controls option[value=best]")) option.text = tuned || option.text;
    viewer.startPlace();
    viewer.draw();
    if (before?.gain === about.gain) return showPictures().then(() => void rescore());
    say(`${sessionStorage.news ?? ""}${about.note || (about.left ? "The sliders are where you left them. Reset returns to the tuned setting." : "")}`);
    delete sessionStorage.news;
    await restore(about.left || {});
  }

  /** A button's action, on the setting that the sliders have come to. */
  function act(id, action) {
    byId(id).onclick = async () => {
      byId(id).disabled = true;
      await change().then(action).catch((error) => say(`Not done: ${error.message}`, "bad"));
      byId(id).disabled = false;
    };
  }
  act("render", async () => {
    say("The ISP is rendering…");
    const rendered = values, { unmet } = await post("render", { values, start, looks: wanted() });
    if (rendered === values) showUnmet(unmet);
    renders += 1;
    await redraw();
    await rescore();
    say("Rendered. The previews now use it too.");
  });
  act("save", async () => {
    const { path, said, failing } = await post("save", { values });
    say(`${said} Saved as ${path}.`, failing ? "bad" : "note");
    await rescore();
  });
  byId("reset").onclick = () => change(Symbol(), () => alter("state", { values: {} }));
  byId("undo").onclick = () => change(Symbol(), async () => undos[about.gain]?.length && restore(undos[about.gain].pop()));
  byId("load").onchange = () => {
    const text = byId("load").value;
    byId("load").value = "";
    change(Symbol(), () => alter("state", { text }).then(() => say(`Loaded ${text}.`)));
  };
  addEventListener("keydown", (event) => {
    if (event.key === "z" && (event.ctrlKey || event.metaKey) && !event.target.dataset.edited) {
      event.preventDefault();
      byId("undo").click();
    }
  });
  byId("ungreyed").onchange = redraw;
  byId("stage").addEventListener("drawn", redraw);
  byId("stage").addEventListener("shot", () => change("frame", open));

  viewer.show(viewer.shots[Number(location.hash.slice(1))] ?? viewer.shots[0]);
  change().then(() => post("isp", {})).then(
    () => (byId("render").disabled = false),
    (error) => Object.assign(byId("no-isp"), { hidden: false, textContent: `No real renders: ${error.message}.` }),
  );
})();
