// Generates and runs new code until it is killed.
for (let n = 0; ; n++)
  new Function(`let sum = ${n}; for (let i = 0; i < 200000; i++) sum = (sum + i) % 9973; return sum;`)();
