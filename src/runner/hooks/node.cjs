// Loaded into each Node.js process of a check. In a test runner it records each test's id and outcome, and prints nothing.
'use strict';

const { realpathSync, writeFileSync } = require('fs');
const path = require('path');

// Taken now, since a test may replace any of these.
const file = path.join(__dirname, 'results', `${process.pid}-${process.hrtime().join('-')}`);
const stringify = JSON.stringify;

// Under --known-failures, the commands after a red runner must still run. The check gets its exit code from the file.
function holdBack(isExplained) {
  if (!process.env.ORCHESTRATE_HOLD_BACK) return;
  const emit = process.emit;
  // Jest sets its code in a listener of its own, so this must come after them all.
  process.emit = function (event) {
    const heard = emit.apply(this, arguments);
    if (event === 'exit' && process.exitCode && isExplained()) {
      writeFileSync(path.join(__dirname, 'results', 'held-back'), String(process.exitCode));
      process.exitCode = 0;
    }
    return heard;
  };
}

// `gather` is called as the process exits. It adds each test, and returns the other fields of a test set.
function record(gather) {
  // A runner that a test starts is that test's business.
  process.env.ORCHESTRATE_IN_TEST = '1';
  let isExplained = false;
  if (!process.env.NODE_TEST_CONTEXT) holdBack(() => isExplained);
  process.on('exit', (code) => {
    try {
      const tests = [];
      // Half of a surrogate pair is not text.
      const whole = (text) => Buffer.from(text).toString();
      const add = (suite, names, outcome) => tests.push([{ suite, name: whole(names.join('::')) }, outcome]);
      const { stoppedEarly, failsOtherwise } = gather(add, code) || {};
      writeFileSync(file, stringify({ tests, stoppedEarly, failsOtherwise, isUnordered: Boolean(stoppedEarly) }));
      isExplained = !stoppedEarly && tests.some(([, outcome]) => outcome === 'failed');
    } catch (_) {
      // The check then has no ids.
    }
  });
}

// The wrapper has left PATH, and a script that this process starts may replace NODE_OPTIONS.
function handOnWrapper() {
  const { prototype } = require('child_process').ChildProcess;
  const spawn = prototype.spawn;
  prototype.spawn = function (options) {
    const isUsual = (pair) => pair.startsWith('PATH=') && pair.includes(process.env.PATH);
    const at = process.env.ORCHESTRATE_IN_TEST ? -1 : (options.envPairs || []).findIndex(isUsual);
    if (at >= 0) options.envPairs[at] = `PATH=${__dirname}/wrappers/node:${options.envPairs[at].slice(5)}`;
    return spawn.apply(this, arguments);
  };
}

function mainScript() {
  try {
    return realpathSync(process.argv[1]);
  } catch (_) {
    return '';
  }
}

if (!process.env.ORCHESTRATE_IN_TEST && require('worker_threads').isMainThread) {
  const main = mainScript();
  if (process.env.NODE_TEST_CONTEXT) {
    require('./node_test.cjs')(record, main);
  } else if (process.execArgv.some((arg) => arg.endsWith('test-isolation=none'))) {
    require('./node_test.cjs')(record, '');
  } else if (process.execArgv.includes('--test')) {
    // Its children record the tests.
    holdBack(() => true);
  } else if (main.endsWith('/vitest/vitest.mjs')) {
    require('./vitest.cjs')(record, main);
  } else {
    require('./jest.cjs')(record);
    handOnWrapper();
  }
}
