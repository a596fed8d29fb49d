// What the server keeps: plans and their kernels, the tuning queue and the audit log.

import {call} from './api.js';
import * as ui from './parts.js';

const planLink = (digest) => ui.link(ui.short(digest), 'plan', {plan: digest});

const countedAt = (answer) => ui.row(ui.faint(`Counted at ${ui.when(answer.counted_unix_us)} UTC`));

function planTable(plans) {
  return ui.table(plans, {
    'Plan': (each) => [planLink(each.digest), ' ', each.pinned && ui.badge('pinned', 'good')],
    'Model': (each) => ui.link(ui.short(each.model), 'cache', {model: each.model}),
    'Device': (each) => [each.device, ui.faint(each.options)],
    'Tuned kernels': (each) => each.tuned_kernels,
    'Size': (each) => ui.size(each.size),
    'Requests': (each) => ui.count(each.requests),
    'Last used (UTC)': (each) => ui.when(each.last_used_unix_us),
  });
}

export async function cache(request) {
  const [stats, answer] = await Promise.all([call('GetStats'), call('ListPlans', request)]);
  return [
    ui.title('The cache'),
    ui.figures({
      'Models': `${ui.count(stats.models)}, ${ui.size(stats.model_bytes)}`,
      'Plans': `${ui.count(stats.plans)}, ${ui.size(stats.plan_bytes)}`,
      'May be evicted': `${ui.size(stats.cache_bytes)} of ${ui.size(stats.cache_limit_bytes)}`,
      'Hit rate': `${(100 * stats.hit_rate).toFixed(1)}%`,
      'Compiles': ui.count(stats.compiles),
      'Evictions': ui.count(stats.evictions),
      'Sent': ui.size(stats.sent_bytes),
      'Tuning records': ui.count(stats.tuning_records),
    }),
    countedAt(stats),
    ui.twin('stats'),
    planTable(answer.plans),
    ui.nextPage('cache', request, answer),
    ui.twin('plans', 'ls', request.model && '--model', request.model),
  ];
}

export async function plan(request) {
  const [details, answer] =
      await Promise.all([call('ShowPlan', {plan: request.plan}), call('ListKernels', request)]);
  const longest = Math.max(0, ...answer.kernels.map((kernel) => kernel.time_us));
  const tones = {proven: 'good', suspected: 'busy', withdrawn: 'bad'};
  return [
    ui.title(`Plan ${ui.short(details.digest)}`),
    planTable(details.requests),
    ui.heading('Verdicts'),
    ui.table(details.drivers, {
      'Driver': (each) => ui.short(each.driver),
      'State': (each) => ui.badge(each.state, tones[each.state]),
      'Binaries': (each) => each.has_binaries ? 'yes' : 'no',
      'Reason': (each) => each.reason,
    }),
    ui.twin('plans', 'show', ui.short(details.digest)),
    ui.heading('Kernels'),
    ui.table(answer.kernels, {
      'Launch': (each) => each.index,
      'Kernel': (each) => [ui.code(each.description), ui.faint(each.nodes.join(', '))],
      'Time when tuned': (each) => [ui.progress(each.time_us, longest), ui.time(each.time_us)],
      'FLOPs': (each) => ui.count(each.flops),
      'Moves': (each) => ui.size(each.moved_bytes),
    }),
    ui.nextPage('plan', request, answer),
    ui.twin('plans', 'kernels', ui.short(details.digest)),
  ];
}

export async function queue() {
  const answer = await call('ListQueue');
  return [
    ui.title('The tuning queue'),
    ui.figures({'Plans that wait for an agent': ui.count(answer.waiting)}),
    countedAt(answer),
    ui.table(answer.plans, {
      'Plan': (each) => planLink(each.plan),
      'Model': (each) => ui.short(each.model),
      'Device': (each) => each.device,
      'Requests': (each) => ui.count(each.requests),
      'Needs': (each) =>
          [each.suspected && ui.badge('a look at a failure', 'bad'),
           each.needs_proof && ui.badge('proof', 'busy'),
           each.needs_tuning && ui.badge('tuning', 'busy'),
  ],
    }),
    ui.twin('queue'),
  ];
}

export async function audit(request) {
  const answer = await call('ReadAuditLog', request);
  return [
    ui.title('The audit log'),
    ui.table(answer.entries.reverse(), {
      'Time (UTC)': (entry) => ui.when(entry.time_unix_us),
      'Who': (entry) => entry.caller,
      'Action': (entry) => entry.action,
      'Outcome': (entry) => ui.badge(entry.outcome || '?', entry.outcome === 'OK' ? 'good' : 'bad'),
      'Details': (entry) => ui.code(entry.request),
    }),
    ui.nextPage('audit', request, answer, 'Earlier'),
    ui.twin('audit'),
  ];
}
