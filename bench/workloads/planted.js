// See planted.py. With a COUNT of 0, it generates and runs new code until it is killed.

function planted(count) {
  let total = 0;
  for (let i = 0; i < count; i++) total = (total + (i & 4095) * 31) % 999983;
  return total;
}

function descend(depth, count) { return depth ? descend(depth - 1, count) + 1 : planted(count); }

for (let n = 0; process.argv[2] === '0'; n++)
  new Function(`let sum = ${n}; for (let i = 0; i < 200000; i++) sum = (sum + i) % 9973; return sum;`)();
const start = process.cpuUsage();
descend(20, Number(process.argv[2]));
const used = process.cpuUsage(start);
console.log(String(1000 * (used.user + used.system)));
