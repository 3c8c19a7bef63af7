// Lays out a light card for every block, and fills each in as it nears the screen.

const BLOCKS = JSON.parse(document.getElementById("blocks").textContent);
const SECTIONS = { scene: "shapes", views: "sheets", row: "rows" };
const BUILDERS = {
  table: buildTable,
  matrix: buildMatrix,
  curves: buildCurves,
  views: buildViews,
  row: (block, card) => card.append(element("div", { class: "hits" }, block.scenes.map(makeCard))),
  scene: (block, card) => {
    viewers.set(card, new Viewer(block, card));
    viewers.get(card).choose(tools.layer.value);
  },
};
const blockOf = new Map();
const viewers = new Map();
const tools = Object.fromEntries(
  ["tools", "count", "strange", "layer", "filter"].map((id) => [id, document.getElementById(id)]),
);

function build(card) {
  if (card.classList.contains("built")) return;
  card.classList.add("built");
  BUILDERS[blockOf.get(card).kind](blockOf.get(card), card);
}

const watcher = new IntersectionObserver(
  (changes) => {
    for (const { target, isIntersecting } of changes) {
      if (isIntersecting) build(target);
      viewers.get(target)?.[isIntersecting ? "wake" : "sleep"]();
    }
  },
  { rootMargin: "300px" },
);

function makeCard(block) {
  const title = element("h2", { title: block.title }, element("bdi", {}, block.title));
  const why = "Unlike the shapes that the model was trained on";
  const mark = block.unfamiliar ? element("span", { class: "mark", title: why }, "unfamiliar") : null;
  const note = block.note ? element("p", { class: "note", title: block.note }, block.note) : null;
  const head = element("div", { class: "head" }, title, mark);
  const card = element("section", { class: `card ${block.kind}` }, head, note);
  card.classList.toggle("unfamiliar", Boolean(block.unfamiliar));
  card.classList.toggle("room", Boolean(block.sides));
  blockOf.set(card, block);
  if (block.kind in SECTIONS) watcher.observe(card);
  else build(card);
  return card;
}

/** Neighbouring blocks of one sort share a grid. */
function layOut(cards) {
  const sections = [];
  for (const card of cards) {
    const name = SECTIONS[blockOf.get(card).kind] ?? "charts";
    if (name === "rows") sections.push(card);
    else if (sections.at(-1)?.className === name) sections.at(-1).append(card);
    else sections.push(element("div", { class: name }, card));
  }
  for (const section of sections) section.classList.toggle("few", section.children.length < 3);
  filled(document.querySelector("main"), {}, sections);
}

const within = (block) => [block, ...(block.scenes ?? [])];

/** The filter applies to results. Tables and curves always stay. */
function addTools(cards) {
  const results = cards.filter((card) => blockOf.get(card).kind in SECTIONS).map((card) => {
    const blocks = within(blockOf.get(card));
    const text = blocks.map((block) => `${block.title} ${block.note ?? ""}`).join(" ");
    return { card, text: text.toLowerCase(), strange: blocks.some((block) => block.unfamiliar) };
  });
  const onlyStrange = tools.strange.querySelector("input");
  const filter = () => {
    const words = tools.filter.value.toLowerCase().split(/\s+/);
    let shown = 0;
    for (const { card, text, strange } of results) {
      card.hidden = (onlyStrange.checked && !strange) || !words.every((word) => text.includes(word));
      shown += !card.hidden;
    }
    const part = shown < results.length ? `${shown} of ` : "";
    tools.count.textContent = `${part}${results.length} results`;
  };
  tools.filter.oninput = onlyStrange.onchange = filter;
  filter();
  const strange = results.filter((result) => result.strange).length;
  tools.strange.hidden = !strange;
  tools.strange.querySelector("span").textContent = `${strange} unfamiliar`;
  tools.tools.hidden = results.length < 2;

  const layers = BLOCKS.flatMap(within).flatMap((block) => block.layers ?? []);
  const names = [...new Set(layers.map((layer) => layer.name))];
  const isAtom = (name) => name.startsWith("atom");
  names.sort((a, b) => isAtom(a) - isAtom(b) || a.localeCompare(b, "en", { numeric: true }));
  const options = names.map((name) => element("option", {}, name));
  tools.layer.append(element("option", { value: "" }, "Colour all by\u2026"), ...options);
  tools.layer.hidden = names.length < 2;
  tools.layer.onchange = () => viewers.forEach((viewer) => viewer.choose(tools.layer.value));
  document.querySelector("footer").hidden = !names.length;
}

const CARDS = BLOCKS.map(makeCard);
layOut(CARDS);
addTools(CARDS);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector(".large")?.classList.remove("large");
});
