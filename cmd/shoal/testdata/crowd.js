// Makes the dashboard's page see a large cluster, in which every name is markup.
// A real one refuses such names for pools, hosts and keys, but the page must not count on that.
{
  const evil = (n) => `<img src=x onerror=alert(${n})>\u202e${"W".repeat(n === 0 ? 200 : 0)}`;
  const many = (n, make) => Array.from({ length: n }, (_, i) => make(i));
  const fetchReal = fetch;
  window.fetch = async (_, options) => {
    const state = await (await fetchReal("api/state", options)).json();
    const cluster = state.cluster.data;
    const { status, usage } = cluster;
    status.osds = many(600, (id) => ({ ...status.osds[0], id, up: id !== 417, used: 30 + ((id * 7) % 40), room: 40, reason: id === 417 ? evil(1) : "" }));
    usage.osds = many(600, (id) => ({ id, class: evil(2), pgs: 100 }));
    cluster.roots = [evil(3)];
    cluster.buckets = [
      { name: evil(3), type: "root", buckets: many(50, (i) => `${evil(4)}${i}`) },
      ...many(50, (i) => ({ name: `${evil(4)}${i}`, type: "host", osds: many(12, (j) => 12 * i + j) })),
    ];
    status.pools = many(300, (id) => ({ ...status.pools[0], id, name: evil(id) }));
    usage.pools = many(300, (id) => ({ ...usage.pools[0], id, name: evil(id) }));
    status.monitors[0].host = evil(0);
    status.health = "warn";
    status.checks = [{ severity: "warn", cause: evil(0), next: `run \`${evil(0)}\`` }];
    status.recovery = { pgs: 9, objects_left: 1200, fraction: 0.42, bytes_per_second: 1 << 20, seconds_left: 600, stuck_pgs: 0 };
    state.images.data.images = many(2000, (i) => ({ pool: evil(1), name: evil(i), size: i, snapshots: 0, parent: evil(5), owner: evil(i) }));
    const client = { key: evil(0), program: evil(6), addr: evil(7), pid: 1 };
    state.load.data.clients = many(100, () => ({ ...state.load.data.total, ...client }));
    state.slow.data = { total: 1, ops: [{ client, osd: 1, kind: "write", pool: evil(8), object: evil(0), age_seconds: 3, detail: "disk" }] };
    state.events.data = many(200, (seq) => ({ seq, time: "2030-01-02T03:04:05Z", severity: "warn", message: evil(199 - seq) }));
    state.history = [];
    return Response.json(state);
  };
}
