// Notes V8's own stack trace at each point; see tests/harness/runtimes.py.
// Usage: node --allow-natives-syntax points.js interpreted|baseline|optimised call|wait
'use strict';
const fs = require('fs');
const { Worker, isMainThread, parentPort, workerData } = require('worker_threads');

const [tier, mode] = workerData?.words ?? process.argv.slice(2);
const tid = Number(fs.readlinkSync('/proc/thread-self').split('/').pop());
const never = new Int32Array(new SharedArrayBuffer(4));
const seen = [];
let isArmed = false;

Error.stackTraceLimit = Infinity;
Error.prepareStackTrace = (_, sites) => sites;

// Builtins are native code, and have no script.
function note() {
  if (!isArmed) return false;
  const frames = new Error().stack.slice(1).filter(site => site.getLineNumber() && !site.isAsync());
  seen.push([tid, frames.map(site => [site.getFunctionName() ?? '(anonymous)',
                                      site.getFileName() ?? '[unknown]', site.getLineNumber()])]);
  if (!isMainThread) parentPort.postMessage(seen[0]);
  return true;
}

// Each is a builtin, and takes the same path whether or not it is armed.
const act = mode === 'wait' ? Atomics.wait.bind(null, never, 0, 0) : Reflect.get.bind(null, process, 'ppid');
const acts = [Math.random.bind(null), act];
%NeverOptimizeFunction(note);

function point() { return acts[+note()].call(null) && 0; }
function inner() { return point() + 1; }
function middle() {
  return inner() + 1;
}
function recursion(depth) { return depth ? recursion(depth - 1) + 1 : point(); }
function größe関𝒳() { return point(); }
function* generate() { yield point(); }
class Shape {
  constructor() { this.size = middle(); }
  get area() { return point(); }
}
const holder = {};
holder.inferred = function () { return point(); };
const keyed = ['first', 'second'].map(key => ({ [key]: next => next() })[key]);
const renamed = Object.defineProperty(function declared() { return point(); }, 'name', { value: 'given' });
// Where one of these is inlined, only its declaration is known.
[...keyed, renamed].forEach(f => %NeverOptimizeFunction(f));
const evaluated = (0, eval)('(function fromEval(f) {\n\n  return f(); })');

const scenes = [
  () => middle(),
  () => recursion(100),
  () => größe関𝒳(),
  () => [...generate()],
  () => new Shape().area,
  () => holder.inferred(),
  () => evaluated(point),
  () => [2, 1].sort(() => 'a'.replace(/a/, point)),
  () => keyed[0](() => keyed[1](renamed)),
  () => JSON.stringify({ toJSON: point }),
  () => {
    try {
      null.field;
    } catch {
      point();
    }
  },
];

function run(chosen) {
  const all = [point, inner, middle, recursion, größe関𝒳, holder.inferred, ...chosen];
  if (tier === 'optimised') all.forEach(f => %PrepareFunctionForOptimization(f));
  chosen.forEach(scene => scene());
  if (tier === 'baseline') all.forEach(f => %CompileBaseline(f));
  // Objects move between the rounds.
  for (let round = 0; round < 2; round++) {
    if (tier === 'optimised') chosen.forEach(f => %OptimizeFunctionOnNextCall(f));
    isArmed = true;
    chosen.forEach(scene => scene());
    %CollectGarbage(0);
    if (tier === 'optimised') chosen.forEach(f => %PrepareFunctionForOptimization(f));
  }
}

function finish() {
  fs.writeSync(1, JSON.stringify(seen) + '\n');
  fs.readSync(0, Buffer.alloc(1));
  process.kill(process.pid, mode === 'wait' ? 'SIGKILL' : 0);
}

if (isMainThread) process.title = 'node';
if (!isMainThread) {
  setImmediate(run, [scenes[workerData.scene]]);
} else if (mode === 'wait') {
  for (const scene of [0, 4, 7])
    new Worker(__filename, { workerData: { words: [tier, mode], scene } })
      .on('message', found => seen.push(found) === 3 && setTimeout(finish, 100));
} else {
  setImmediate(run, scenes);
  setImmediate(finish);
}
