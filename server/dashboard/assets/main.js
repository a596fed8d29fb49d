// Shows the view that the address names, as #VIEW?FIELD=VALUE, and keeps it up to date. An address
// only ever leads to reading: every change takes a click and a confirmation.

import {call, isSignedIn, NotAdmitted, signIn, signOut} from './api.js';
import * as fleet from './fleet.js';
import {element} from './parts.js';
import * as releases from './releases.js';
import * as store from './store.js';

const VIEWS = new Map(Object.entries({...releases, ...fleet, ...store}));
const REFRESH_MS = 5000;

const byId = (id) => document.getElementById(id);
// An answer that a later call has overtaken is dropped.
let latestTurn = 0;

function showError(error) {
  byId('error').textContent = error ? error.message : '';
  byId('error').hidden = !error;
}

function showFrame(name) {
  byId('sign-in').hidden = isSignedIn();
  byId('menu').hidden = !isSignedIn();
  if (!isSignedIn()) byId('view').replaceChildren();
  for (const item of byId('menu').querySelectorAll('a')) {
    item.ariaCurrent = item.hash === `#${name}` ? 'page' : null;
  }
}

async function act(question, method, request) {
  if (!confirm(question)) return;
  const failure = await call(method, request).then(() => null, (error) => error);
  await show();
  if (failure) showError(failure);
}

async function show() {
  const turn = ++latestTurn;
  const [name, query] = (location.hash.slice(1) || 'releases').split('?');
  showFrame(name);
  if (!isSignedIn()) return;
  try {
    if (!VIEWS.has(name)) throw new Error('there is no such view');
    const parts = await VIEWS.get(name)(Object.fromEntries(new URLSearchParams(query)), act);
    if (turn !== latestTurn) return;
    byId('view').replaceChildren(element('div', {}, parts));
    showError(null);
  } catch (error) {
    if (turn !== latestTurn) return;
    if (error instanceof NotAdmitted) signOut();
    showFrame(name);
    showError(error);
  }
}

// Not from under someone who is choosing or copying something.
function refresh() {
  const chooser = byId('view').querySelector('select');
  const isChoosing = chooser && (chooser === document.activeElement || chooser.selectedIndex > 0);
  if (!document.hidden && !isChoosing && getSelection().type !== 'Range') show();
}

byId('sign-in').addEventListener('submit', (event) => {
  event.preventDefault();
  const field = document.querySelector('input');
  signIn(field.value.trim());
  field.value = '';
  show();
});
byId('sign-out').addEventListener('click', () => {
  signOut();
  show();
});
addEventListener('hashchange', () => {
  byId('view').replaceChildren();
  show();
});
setInterval(refresh, REFRESH_MS);
show();
