// Runs for so many milliseconds. A comment names what each line calls, so any sample can be checked.
let kept;

function leaf(n) { return n * 31 + 1; }
function deep(depth, n) { return depth ? deep(depth - 1, n) + 1 : leaf(n); } // deep leaf
function each(n) { return leaf(n); } // leaf
function planted(n) { let sum = 1; while (n--) sum = (sum * sum + n) % 9973; return sum; }

function work(n) {
  let sum = deep(3, n); // deep
  kept = [n, 2, 3].map(each); // each
  sum += /^\d+5$/.test(n) ? leaf(1, 2, 3) : 0; // leaf
  return sum + planted(n % 200); // planted
}

function main(end) {
  while (Date.now() < end)
    for (let n = 0; n < 2000; n++) work(n); // work
}

main(Date.now() + Number(process.argv[2])); // main
