// What the views are made of. A string only ever becomes a text node.

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return made;
}

export const title = (...text) => element('h1', {}, text);
export const heading = (text) => element('h2', {}, text);
export const faint = (...text) => element('div', {className: 'faint'}, text);
export const row = (...children) => element('p', {className: 'row'}, children);
export const code = (text) => element('code', {}, text);

/** `tone` is 'good', 'bad', 'busy' or 'faint'. */
export const badge = (text, tone) => element('span', {className: `badge ${tone}`}, text);

export const address = (view, request) => `#${view}?${new URLSearchParams(request)}`;
export const link = (text, view, request) => element('a', {href: address(view, request)}, text);

export function nextPage(view, request, answer, text = 'Next page') {
  return answer.next_page && row(link(text, view, {...request, page: answer.next_page}));
}

/** `columns` maps each heading to a function from an item to its cell. */
export function table(items, columns) {
  if (items.length === 0) return faint('There are none.');
  const line = (tag, cells) => element('tr', {}, cells.map((cell) => element(tag, {}, cell)));
  const cellsOf = (item) => Object.values(columns).map((cell) => cell(item));
  return element(
      'table', {}, element('thead', {}, line('th', Object.keys(columns))),
      element('tbody', {}, items.map((item) => line('td', cellsOf(item)))));
}

export function figures(values) {
  const figure = ([name, value]) =>
      element('div', {}, element('dt', {className: 'faint'}, name), element('dd', {}, value));
  return element('dl', {className: 'figures'}, Object.entries(values).map(figure));
}

export const progress = (value, max) => element('progress', {max: max || 1, value});

/** The command that gives the same as JSON. */
export function twin(...words) {
  const quoted = (word) => /^[\w.:@/-]+$/.test(word) ? word : `'${word.replace(/'/g, `'\\''`)}'`;
  const command = words.filter(Boolean).map(String).map(quoted).join(' ');
  return row(faint(code(`kiln-admin --json ${command}`)));
}

export const count = (number) => Number(number).toLocaleString('en');
export const short = (digest) => digest.slice(0, 12);
export const when = (unixUs) =>
    new Date(Number(unixUs) / 1000).toISOString().slice(0, 19).replace('T', ' ');

function scaled(number, step, units) {
  let unit = 0;
  for (; number >= step && unit + 1 < units.length; ++unit) number /= step;
  return `${Number(number.toPrecision(3))} ${units[unit]}`;
}

export const time = (us) => us > 0 ? scaled(us, 1000, ['µs', 'ms', 's']) : '–';
export const size = (bytes) => scaled(Number(bytes), 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB']);

/** For a row that has a device and a driver's name. */
export const driverLabel = (item) => [item.device || short(item.driver), faint(item.driver_name)];
