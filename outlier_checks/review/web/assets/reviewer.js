// The reviewer's name. Each tab has its own, and a new tab confirms it before deciding anything.
"use strict";

const reviewerName = () => $("name").value.trim();

// A cookie, unlike local storage, outlives a restart on another port.
const lastUsedName = () => new URLSearchParams(document.cookie.replaceAll("; ", "&")).get("outlier_checks_reviewer");

function rememberName() {
  sessionStorage.setItem("name", reviewerName());
  const cookie = new URLSearchParams({ outlier_checks_reviewer: reviewerName() });
  document.cookie = `${cookie}; max-age=${365 * 24 * 3600}; samesite=strict`;
}

// Resolves to whether the tab has a name now.
async function askForName() {
  if (reviewerName()) return true;
  $("first-name").value = lastUsedName() ?? "";
  const answer = answerTo($("who"));
  $("first-name").select();
  if (await answer) {
    $("name").value = $("first-name").value;
    rememberName();
  }
  return Boolean(reviewerName());
}

$("name").value = sessionStorage.getItem("name") ?? "";
$("name").oninput = rememberName;
