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

function patchChildren(target, source) {
  const wanted = [...source.childNodes];
  wanted.forEach((node, index) => {
    const existing = target.childNodes[index];
    if (!existing) target.append(node);
    else if (existing.nodeName !== node.nodeName) existing.replaceWith(node);
    else if (!existing.isEqualNode(node)) patch(existing, node);
  });
  while (target.childNodes.length > wanted.length) target.lastChild.remove();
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
