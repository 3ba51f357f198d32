// Talks to the dashboard's process, with the token.

const patience = 4000; // Milliseconds. It answers from memory.
let token = "";

// adoptToken moves the token from the address bar to this origin's storage, where other tabs find it too.
export function adoptToken() {
  const given = location.hash.match(/^#token=(\w*)/)?.[1];
  if (given !== undefined) history.replaceState(null, "", location.pathname);
  try {
    if (given) localStorage.setItem("token", given);
    token = localStorage.getItem("token") ?? "";
  } catch {
    token = given ?? token; // Storage is turned off.
  }
  return given !== undefined;
}

export class Unauthorized extends Error {}

export async function call(method, path) {
  if (!token) throw new Unauthorized();
  const response = await fetch(`api/${path}`, { method, headers: { Authorization: `Bearer ${token}` }, signal: AbortSignal.timeout(patience) });
  if (response.status === 401) throw new Unauthorized();
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}
