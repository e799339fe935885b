// Vitest hands itself to each reporter. One of ours could only be named by replacing the project's own.
'use strict';

const Module = require('module');
const { pathToFileURL } = require('url');

module.exports = (record, main) => {
  let vitest;
  let failsOtherwise = false;
  // Only its log tells of a coverage threshold that is missed.
  const watchLog = ({ logger }) => {
    const error = logger.error;
    logger.error = function (message) {
      if (typeof message === 'string' && /^ERROR: (Coverage|Uncovered) .* threshold/.test(message)) failsOtherwise = true;
      return error.apply(this, arguments);
    };
  };
  const listen = async () => {
    const load = (name) => import(new URL(`dist/${name}.js`, pathToFileURL(main)));
    // Vitest 4.1 moved them.
    const reporters = (await load('node')).ReportersMap || (await load('reporters')).ReportersMap;
    for (const { prototype } of new Set(Object.values(reporters))) {
      const onInit = prototype.onInit;
      prototype.onInit = function (instance) {
        if (vitest !== instance) watchLog(instance);
        vitest = instance;
        return onInit && onInit.apply(this, arguments);
      };
    }
  };
  const runMain = Module.runMain;
  Module.runMain = (...args) => {
    const run = () => runMain(...args);
    listen().then(run, run);
  };

  record((add, code) => {
    const stateOf = (task) => task.result && task.result.state;
    const walk = (file, task, names) => {
      if (!task.tasks) return add(file, names, { pass: 'passed', fail: 'failed' }[stateOf(task)] || 'skipped');
      if (stateOf(task) === 'fail' && task.result.errors && task.result.errors.length) add(file, [], 'failed');
      for (const child of task.tasks) walk(file, child, [...names, child.name]);
    };
    for (const file of vitest.state.getFiles()) walk(file.filepath, file, []);
    for (const error of vitest.state.getUnhandledErrors()) add(error.VITEST_TEST_PATH || '', [], 'failed');
    return { stoppedEarly: code && vitest.config.bail ? 'take out --bail' : undefined, failsOtherwise };
  });
};
