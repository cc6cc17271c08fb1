// Builds and updates elements. Strings only ever become text nodes, never markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `el("p.muted", {title}, "text", child)`. The attributes are optional; empty children are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ").trim();
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (value !== false) element.setAttribute(name, value);
    }
  }
  element.append(...present(children));
  return element;
}

/** Gives `target` these children in place, which keeps focus, selection and scrolling. */
export function show(target, ...children) {
  patchChildren(target, el("div", ...present(children)));
}

/** A node with a `data-key` is matched by that, and any other by its tag, class and order. */
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0]}`;

function patchChildren(target, source) {
  const spare = new Map();
  for (const node of target.childNodes) {
    if (!spare.has(identity(node))) spare.set(identity(node), []);
    spare.get(identity(node)).push(node);
  }
  const wanted = [...source.childNodes].map((node) => {
    const existing = spare.get(identity(node))?.shift();
    if (existing && !existing.isEqualNode(node)) patch(existing, node);
    return existing ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = target.firstChild;
  for (const node of wanted) {
    // A node loses the focus when it moves, so the others move around it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else target.insertBefore(node, next);
  }
}

function patch(existing, node) {
  if (node instanceof Text) {
    existing.data = node.data;
    return;
  }
  for (const name of existing.getAttributeNames()) {
    // Whether a <details> is open is the user's choice.
    if (!node.hasAttribute(name) && name !== "open") existing.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) existing.setAttribute(name, value);
  patchChildren(existing, node);
}
