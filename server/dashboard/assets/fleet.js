// The grid of models by classes and drivers, and the reports behind one of its cells.

import {call} from './api.js';
import * as ui from './parts.js';

function gridCell(cell) {
  const {name, version, device_class, driver} = cell;
  const runs = `${ui.count(cell.runs)} run, ${ui.time(cell.latency_us)}`;
  return [
    cell.runs + cell.failing + cell.latency_us > 0 &&
        ui.element('div', {}, ui.link(runs, 'reports', {name, version, device_class, driver})),
    cell.failing > 0 && ui.badge(`${ui.count(cell.failing)} failing`, 'bad'),
    cell.withdrawn && ui.badge('withdrawn', 'bad'),
    cell.proven && ui.badge('proven', 'good'),
    cell.tuned && ui.badge('tuned', 'good'),
    cell.plan && ui.link(ui.badge('plan', 'faint'), 'plan', {plan: cell.plan}),
  ];
}

export async function grid(request) {
  const answer = await call('ShowGrid', request);
  const rows = new Map();
  for (const cell of answer.cells) {
    const key = cell.device_class + cell.driver;
    rows.set(key, [...(rows.get(key) || []), cell]);
  }
  const columns = {'Device and driver': (cells) => ui.driverLabel(cells[0])};
  const [first = []] = rows.values();
  for (const [index, {name, version}] of first.entries()) {
    columns[`${name}, version ${version}`] = (cells) => gridCell(cells[index]);
  }
  return [
    ui.title(request.release ? `The fleet of ${request.release}` : 'The fleet'),
    answer.has_more_models &&
        ui.row(ui.faint('Only the first models fit. Each release links to a grid of its own.')),
    ui.table([...rows.values()], columns),
    ui.nextPage('grid', request, answer),
    ui.twin('grid', request.release),
  ];
}

function histogram(buckets) {
  if (buckets.length === 0) return ui.faint('No run has been timed.');
  const highest = Math.max(...buckets.map((bucket) => bucket.percent));
  const bar = ({below_us, percent}) => {
    const made = ui.element('div', {title: `${percent.toFixed(1)}% up to ${ui.time(below_us)}`});
    made.style.height = `${100 * percent / highest}%`;
    return made;
  };
  const ends = [buckets[0], buckets[buckets.length - 1]];
  return [
    ui.element('div', {className: 'bars'}, buckets.map(bar)),
    ui.element('div', {className: 'ends'}, ends.map((end) => ui.faint(ui.time(end.below_us)))),
  ];
}

export async function reports(request) {
  const sums = await call('ShowReports', request);
  return [
    ui.title(`${request.name}, version ${request.version}, on ${sums.device}`),
    ui.row(ui.faint(sums.driver_name)),
    ui.figures({
      'Devices': ui.count(sums.devices),
      'Run it': ui.count(sums.runs),
      'Failing': ui.count(sums.failing),
      'Loads': ui.count(sums.loads),
      'Failed loads': ui.count(sums.failed_loads),
      'Failed checks': ui.count(sums.failed_checks),
      'Crashes': ui.count(sums.crashes),
      'First result': ui.time(sums.first_result_us),
      'Median run': ui.time(sums.latency_us),
      '99th percentile': ui.time(sums.latency_p99_us),
    }),
    ui.heading('Latencies'),
    histogram(sums.latencies),
    ui.heading('Causes of failures'),
    ui.table(sums.causes, {'Devices': (each) => each.devices, 'Cause': (each) => each.cause}),
    ui.twin('reports', request.name, request.version, ui.short(request.driver)),
  ];
}
