// Spends three seconds, most of them in one function.
function planted(n) {
	let sum = 0;
	while (n--) sum = (sum + n * n) % 999983;
	return sum;
}

function serve() {
	const records = Array.from({ length: 2000 }, (_, id) => ({ id, name: `item ${id}` }));
	JSON.parse(JSON.stringify(records)).sort((a, b) => a.name.length - b.name.length);
	planted(1000000);
	if (process.cpuUsage().user < 3e6) setImmediate(serve);
}

serve();
