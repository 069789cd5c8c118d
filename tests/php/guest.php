<?php
// For the guests. It prints its own stack as folded frames. Then it calls getppid under that stack,
// or with an argument reads from its standard input.
function point()
{
    global $argc;
    $folded = 'point (guest.php);' . ($argc > 1 ? 'fgets' : 'posix_getppid') . ' ([internal function])';
    $calls = debug_backtrace();
    foreach ($calls as $index => $call) {
        $source = isset($call['file']) ? basename($call['file']) : '[internal function]';
        $folded = ($calls[$index + 1]['function'] ?? '{main}') . " ($source);$folded";
    }
    echo "stack $folded\n";
    return $argc > 1 ? fgets(STDIN) : posix_getppid();
}

// The JIT leaves eval's code to the interpreter.
function generate() { yield array_map(eval('return fn() => point();'), [1]); }

foreach (generate() as $_);
