// The table of block images.
import { $, h, show } from "./dom.js";
import { bytes, count, plain, whole } from "./format.js";
import { Table } from "./table.js";
import { withCode } from "./widgets.js";

const spec = (i) => plain(`${i.pool}/${i.name}`);
const notes = (i) => [i.parent && `clone of ${i.parent}`, i.pending && `unfinished ${i.pending}`, i.error].filter(Boolean);

const table = new Table($("#images"), [
  { head: "Image", kind: "name", value: spec, cell: (i) => [h("bdi", {}, spec(i)), notes(i).map((n) => h("small", {}, plain(n)))] },
  { head: "Size", kind: "number", value: (i) => i.size, cell: (i) => (i.error ? "?" : bytes(i.size)) },
  { head: "Snapshots", kind: "number minor", value: (i) => i.snapshots, cell: (i) => (i.error ? "?" : whole(i.snapshots)) },
  { head: "Owner", kind: "text muted minor", value: (i) => plain(i.owner ?? ""), cell: (i) => plain(i.owner ?? (i.error ? "?" : "none")) },
], { empty: "No images to show. `shoal rbd create POOL/IMAGE --size 10G` makes one." });

export function drawImages({ images, omitted, unlisted }) {
  table.update(images);
  show($("#unlisted"),
    unlisted.length > 0 && `${count(unlisted.length, "pool")} could not be listed: ${plain(unlisted.slice(0, 5).join(", "))}${unlisted.length > 5 ? ", …" : "."} `,
    omitted > 0 && withCode(`Left out: ${count(omitted, "image")}. \`shoal rbd ls POOL\` lists them all.`));
}
