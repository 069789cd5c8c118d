/* Zoom and search for the drawing that svg.c makes. Names are only ever handled as text. */
"use strict";

const MARGIN = 10, HEADER_HEIGHT = 74, TEXT_INSET = 3, CHARACTER_WIDTH = 6.7, MIN_CHARACTERS = 3;
const CONTROLS_WIDTH = 500;

const svg = document.documentElement;
const graph = document.getElementById("boxes");
const header = document.getElementById("header");
const width = svg.viewBox.baseVal.width - 2 * MARGIN;

/* From left to right, and a caller before its callees. */
const boxes = Array.from(graph.children, group => {
	const [title, rect, text] = group.children;
	const [start, count] = group.dataset.span.split(" ").map(Number);
	const name = title.textContent.split("\n")[0];

	return { group, rect, text, name, start, count, y: Number(rect.getAttribute("y")) };
});
const root = boxes[0];

function append(parent, namespace, tag) {
	return parent.appendChild(document.createElementNS(namespace, tag));
}

function appendHtml(parent, tag, properties) {
	return Object.assign(append(parent, "http://www.w3.org/1999/xhtml", tag), properties);
}

/* The controls are made here, so that a viewer without scripts shows no dead ones. */
const holder = append(header, svg.namespaceURI, "foreignObject");
holder.setAttribute("x", MARGIN + width - CONTROLS_WIDTH);
holder.setAttribute("y", 6);
holder.setAttribute("width", CONTROLS_WIDTH);
holder.setAttribute("height", 28);
const controls = appendHtml(holder, "div", { id: "controls" });
const share = appendHtml(controls, "output", { id: "share" });
const query = appendHtml(controls, "input",
	{ id: "search", type: "search", placeholder: "Search (/)", ariaLabel: "Search" });
const resetButton = appendHtml(controls, "button", { id: "reset", textContent: "Reset (Esc)" });

function fitted(name, columns) {
	let used = 0, kept = "";

	for (const character of name) {
		used += character < "\u1000" ? 1 : 2;
		if (used > columns)
			return kept + "…";
		if (used < columns)
			kept += character;
	}
	return name;
}

function place(box, x, boxWidth) {
	const columns = Math.floor((boxWidth - 2 * TEXT_INSET) / CHARACTER_WIDTH);

	box.rect.setAttribute("x", x);
	box.rect.setAttribute("width", boxWidth);
	if (columns < MIN_CHARACTERS) {
		box.text?.remove();
		box.text = null;
		return;
	}
	box.text ??= append(box.group, svg.namespaceURI, "text");
	box.text.setAttribute("x", x + TEXT_INSET);
	box.text.setAttribute("y", box.y + 12);
	box.text.textContent = fitted(box.name, columns);
}

function zoom(focus) {
	for (const box of boxes) {
		const from = Math.max(box.start - focus.start, 0);
		const to = Math.min(box.start + box.count - focus.start, focus.count);
		const scale = width / focus.count;

		box.group.classList.toggle("hidden", from >= to);
		box.group.classList.toggle("caller", box.y > focus.y);
		if (from < to)
			place(box, MARGIN + from * scale, (to - from) * scale);
	}
}

/* The share is of all samples, whatever the zoom. Matches nested in a match count once. */
function search() {
	const wanted = query.value.toLowerCase();
	let matched = 0, countedTo = 0;

	for (const box of boxes) {
		const matches = wanted !== "" && box !== root && box.name.toLowerCase().includes(wanted);

		box.group.classList.toggle("match", matches);
		if (matches && box.start >= countedTo) {
			matched += box.count;
			countedTo = box.start + box.count;
		}
	}
	const bound = "pruned" in graph.dataset ? "at least " : "";
	const percent = (matched && 100 * matched / root.count).toFixed(2);

	share.textContent = wanted && `Matched: ${bound}${percent}%`;
}

function reset() {
	query.value = "";
	search();
	zoom(root);
}

graph.classList.add("live");
graph.addEventListener("click", event => {
	const box = boxes.find(({ group }) => group === event.target.parentNode);

	if (box)
		zoom(box);
});
query.addEventListener("input", search);
resetButton.addEventListener("click", reset);
addEventListener("keydown", event => {
	if (event.key === "Escape") {
		reset();
	} else if (event.key === "/" && event.target !== query) {
		event.preventDefault();
		query.focus({ preventScroll: true });
	}
});

/*
 * The graph fills the window. A tall one opens at its root, in a box that scrolls below the header:
 * a headless browser's screenshot shows the top of the document, wherever that has been scrolled to.
 */
const { width: fullWidth, height: fullHeight } = svg.viewBox.baseVal;
const frame = append(svg, svg.namespaceURI, "foreignObject");
const scroller = appendHtml(frame, "div", { id: "scroller", tabIndex: -1 });
const sheet = append(scroller, svg.namespaceURI, "svg");

function fitWindow() {
	const height = innerHeight * fullWidth / innerWidth;

	svg.setAttribute("viewBox", `0 0 ${fullWidth} ${height}`);
	frame.setAttribute("height", Math.max(height - HEADER_HEIGHT, 0));
}

sheet.setAttribute("viewBox", `0 ${HEADER_HEIGHT} ${fullWidth} ${fullHeight - HEADER_HEIGHT}`);
sheet.append(graph);
frame.setAttribute("y", HEADER_HEIGHT);
frame.setAttribute("width", fullWidth);
svg.setAttribute("width", "100%");
svg.setAttribute("height", "100%");
addEventListener("resize", fitWindow);
fitWindow();
scroller.scrollTop = scroller.scrollHeight;
scroller.focus({ preventScroll: true });
