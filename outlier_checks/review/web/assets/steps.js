// Runs actions one at a time and in order, so that fast typing never acts on a row that is not shown yet.
"use strict";

const waitingSteps = [];
let isStepping = false;

async function enqueue(work) {
  waitingSteps.push(work);
  if (isStepping) return;
  isStepping = true;
  while (waitingSteps.length) {
    try {
      await waitingSteps.shift()();
    } catch (error) {
      dropWaitingSteps();
      toast(error.message, "error");
      if (error.status === 410) waitingSteps.push(catchUp);
    }
  }
  isStepping = false;
}
const step = (work) => () => void enqueue(work);

// Keys that were typed before an error or a question appeared were not meant for it.
function dropWaitingSteps() {
  waitingSteps.length = 0;
  showSelection(); // a dropped step may have been a tick
}
