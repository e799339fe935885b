// `node --test` starts a process for each file, whose results pass through a stream as events. A reporter of ours
// would displace the default one, and clash with the command's own.
'use strict';

const { Readable } = require('stream');

// `file` is empty where one process runs them all.
module.exports = (record, file) => {
  const open = [];
  const tests = [];
  const push = Readable.prototype.push;
  Readable.prototype.push = function (event) {
    const { type, data } = (this.constructor && this.constructor.name === 'TestsStream' && event) || {};
    if (type === 'test:start') {
      open.splice(data.nesting, Infinity, data.name);
    } else if ((type === 'test:pass' || type === 'test:fail') && (data.details || {}).type !== 'suite') {
      const isSkipped = [data.skip, data.todo].some((mark) => mark !== undefined && mark !== false);
      const outcome = isSkipped ? 'skipped' : type === 'test:pass' ? 'passed' : 'failed';
      tests.push([file || data.file, [...open.slice(0, data.nesting), data.name], outcome]);
    }
    return push.apply(this, arguments);
  };

  record((add, code) => {
    for (const test of tests) add(...test);
    // A file with no tests is one itself.
    if (code ? !tests.some(([, , outcome]) => outcome === 'failed') : !tests.length) {
      add(file, [], code ? 'failed' : 'passed');
    }
  });
};
