// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

export const $ = (selector, within = document) => within.querySelector(selector);

const svgTags = new Set(["svg", "path"]);
const present = (x) => x !== false && x !== null && x !== undefined && x !== "";

// h makes an element. The attribute "share" sets that CSS property, as the policy forbids style attributes.
export function h(tag, attributes, ...children) {
  const node = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "share") node.style.setProperty("--share", value);
    else if (present(value)) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(present));
  return node;
}

// show gives an element these children, and touches only what differs, so that
// the focus, the scroll position and selected text outlast an update.
export function show(parent, ...children) {
  patch(parent, h("div", {}, children));
}

function patch(have, want) {
  const wanted = [...want.childNodes];
  wanted.forEach((next, i) => {
    const old = have.childNodes[i];
    if (!old) have.append(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old.isEqualNode(next)) return;
    else if (old.nodeType === Node.TEXT_NODE) old.data = next.data;
    else {
      patchAttributes(old, next);
      patch(old, next);
    }
  });
  while (have.childNodes.length > wanted.length) have.lastChild.remove();
}

function patchAttributes(old, next) {
  old.style.setProperty("--share", next.style.getPropertyValue("--share"));
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    if (name === "style") continue;
    if (!next.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== next.getAttribute(name)) old.setAttribute(name, next.getAttribute(name));
  }
}
