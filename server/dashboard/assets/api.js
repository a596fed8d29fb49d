// Calls to the server. The token lasts as long as the tab, and is no cookie, so no other site's
// request carries it.

const TOKEN = 'kiln-token';

export class NotAdmitted extends Error {}

export const isSignedIn = () => sessionStorage.getItem(TOKEN) !== null;
export const signIn = (token) => sessionStorage.setItem(TOKEN, token);
export const signOut = () => sessionStorage.removeItem(TOKEN);

/** Calls a method of admin.proto. Integers of 64 bits come back as strings. */
export async function call(method, request = {}) {
  const token = sessionStorage.getItem(TOKEN);
  if (!/^[ -~]+$/.test(token)) throw new NotAdmitted('that is no token');
  const response = await fetch(`api/${method}`, {
    method: 'POST',
    headers: {'Authorization': `Bearer ${token}`, 'Content-Type': 'application/json'},
    body: JSON.stringify(request),
  });
  if (response.ok) return response.json();
  const reason = await response.text();
  throw[401, 403].includes(response.status) ? new NotAdmitted(reason) : new Error(reason);
}
