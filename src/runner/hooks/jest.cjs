// Jest's results are what `runCLI` returns. A reporter could only be named by replacing the project's own.
'use strict';

const Module = require('module');

module.exports = (record) => {
  const runs = [];
  let failsOtherwise = false;
  const gather = (add) => {
    for (const suite of runs.flatMap((run) => run.results.testResults)) {
      if (suite.testExecError) add(suite.testFilePath, [], 'failed');
      for (const { ancestorTitles, title, status } of suite.testResults) {
        add(suite.testFilePath, [...ancestorTitles, title], ['passed', 'failed'].includes(status) ? status : 'skipped');
      }
    }
    // With --bail, Jest exits before it returns.
    return { stoppedEarly: runs.length ? undefined : 'take out --bail', failsOtherwise };
  };

  const load = Module._load;
  Module._load = function (request) {
    const loaded = load.apply(this, arguments);
    if (request === '@jest/reporters' && loaded.CoverageReporter) {
      // This is how a coverage threshold that is missed fails the run.
      loaded.CoverageReporter.prototype._setError = function (error) {
        failsOtherwise = true;
        return loaded.BaseReporter.prototype._setError.call(this, error);
      };
    }
    if (request !== '@jest/core') return loaded;
    const runCLI = async (...args) => {
      if (!process.env.ORCHESTRATE_IN_TEST) record(gather);
      const run = await loaded.runCLI(...args);
      runs.push(run);
      return run;
    };
    return Object.create(loaded, { runCLI: { value: runCLI, enumerable: true } });
  };
};
