// The tags, and each one's rollout with its controls.

import {call} from './api.js';
import * as ui from './parts.js';

const TONES = {
  running: 'busy',
  manual: 'busy',
  waiting: 'busy',
  passed: 'good',
  halted: 'bad',
  stopped: 'bad',
  held: 'bad',
};

const stateBadge = (state) => ui.badge(state, TONES[state] || 'faint');
const share = (tag) => [ui.progress(tag.percent, 100), `${tag.percent.toFixed(0)}%`];

export async function releases(request) {
  const answer = await call('ListRollouts', request);
  return [
    ui.title('Releases'),
    ui.table(answer.rollouts, {
      'Tag': (tag) => ui.link(tag.name, 'rollout', {name: tag.name}),
      'Version': (tag) => tag.version,
      'Rollout': (tag) =>
          tag.rollout_version > 0 && [stateBadge(tag.state), ` to version ${tag.rollout_version}`],
      'Offered to': (tag) => tag.rollout_version > 0 && share(tag),
      'Drivers': (tag) => ['passed', 'waiting', 'held'].map(
          (state) => tag[state] > 0 && ui.badge(`${tag[state]} ${state}`, TONES[state])),
      'Changed (UTC)': (tag) => ui.when(tag.changed_unix_us),
    }),
    ui.nextPage('releases', request, answer),
    ui.twin('rollouts'),
  ];
}

export async function versions(request) {
  const answer = await call('ListModels', request);
  return [
    ui.title(`Versions of ${request.release}`),
    ui.table(answer.models, {
      'Name': (model) => model.name,
      'Model': (model) => ui.link(ui.short(model.model), 'cache', {model: model.model}),
      'Size': (model) => ui.size(model.size),
      'Published (UTC)': (model) => ui.when(model.published_unix_us),
    }),
    ui.nextPage('versions', request, answer),
    ui.twin('ls', request.release),
  ];
}

function controls({rollout: tag, earlier_versions: earlier}, act) {
  const {name} = tag;
  const button = (text, onclick) => ui.element('button', {onclick}, text);
  const goal = ui.element(
      'select', {ariaLabel: 'The version to roll back to'},
      earlier.map((version) => ui.element('option', {value: version}, `to version ${version}`)));
  const advance = () =>
      act(`Give version ${tag.rollout_version} of ${name} to more devices, whatever the evidence?`,
          'Advance', {name});
  const halt = () =>
      act(`Return the devices of ${name} to version ${tag.version}?`, 'Halt', {name});
  const rollBack = () =>
      act(`Roll ${name} back to version ${goal.value}?`, 'RollBack',
          {name, to_version: Number(goal.value)});
  const isUnderWay = tag.rollout_version > 0;
  const release = name.split(':')[0];
  return ui.row(
      isUnderWay && button(tag.state === 'halted' ? 'Resume' : 'Advance', advance),
      isUnderWay && tag.state !== 'halted' && button('Halt', halt),
      earlier.length > 0 && [button('Roll back', rollBack), goal],
      ui.link('Versions', 'versions', {release}), ui.link('Fleet', 'grid', {release}));
}

function driverTable({rollout: tag, drivers}, act) {
  const control = ({state, device, driver, device_class}) => {
    const [text, question, method] = state === 'held' ?
        ['Release', `Give the new version to every ${device} with this driver?`, 'Advance'] :
        ['Hold', `Hold back every ${device} with this driver?`, 'Halt'];
    const onclick = () => act(question, method, {name: tag.name, driver, device_class});
    return ui.element('button', {onclick}, text);
  };
  const finding = ({state, evidence, driver, device_class}) => {
    const name = evidence.member ? tag.name.replace(':', `/${evidence.member}:`) : tag.name;
    const version = tag.rollout_version || tag.version;
    const made = ui.link(evidence.finding, 'reports', {name, version, driver, device_class});
    return Object.assign(made, {className: TONES[state] || 'faint'});
  };
  return ui.table(drivers, {
    'Device and driver': ui.driverLabel,
    'State': (each) =>
        [stateBadge(each.state),
         each.state === 'waiting' && ` in stage ${each.stage}`,
         each.stays_on > 0 && ` on version ${each.stays_on}`,
  ],
    'Offered to': (each) =>
        [ui.progress(each.admitted, each.devices),
         `${ui.count(each.admitted)} of ${ui.count(each.devices)}`,
  ],
    'Failing, old → new': ({evidence: e}) =>
        `${e.old_failing}/${e.old_devices} → ${e.new_failing}/${e.new_devices}`,
    'Latency, old → new': ({evidence: e}) =>
        `${ui.time(e.old_latency_us)} → ${ui.time(e.new_latency_us)}`,
    'Finding': finding,
    '': control,
  });
}

function describeRules(rules) {
  return ui.faint(
      `Stages of ${rules.stages.join('%, ')}% and all, each of at least ${rules.stage_seconds} s ` +
      `and ${rules.min_devices} devices. A driver is held at ${rules.max_failures}% more ` +
      `failures or ${rules.max_slowdown}× the latency, allowing for ${rules.liars}% liars.`);
}

export async function rollout(request, act) {
  const answer = await call('ShowRollout', request);
  const tag = answer.rollout;
  const underWay =
      tag.rollout_version > 0 && {'Rolling out': tag.rollout_version, 'Offered to': share(tag)};
  const automatic = answer.rules && {'Drivers passed': tag.passed, 'Waiting': tag.waiting};
  return [
    ui.title(tag.name, ' ', underWay && stateBadge(tag.state)),
    ui.figures({'Version': tag.version, ...underWay, ...automatic, 'Held back': tag.held}),
    controls(answer, act),
    answer.rules && ui.row(describeRules(answer.rules)),
    answer.drivers.length > 0 && driverTable(answer, act),
    ui.nextPage('rollout', request, answer),
    ui.twin('rollouts', tag.name),
  ];
}
