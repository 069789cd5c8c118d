<?php
// Runs for some CPU time. A comment names what each line calls, so any sample can be checked.
function leaf($n)
{
    $sum = 0;
    for ($i = 0; $i < 9; $i++)
        $sum += $i * $n; // hot
    return $sum;
}

function assign(&$to, $from) { $to = $from % 3 ? [$from] : "$from"; }
function callback($n) { return leaf($n) + 1; } // leaf
function generate() { for ($i = 0; $i < 4; $i++) yield leaf($i); } // leaf
function delegate() { yield from generate(); } // generate
function holds($n) { $local = new Mortal(); return $n + 1; }
function throws($n) { throw new Exception("$n"); } // Exception->__construct

class Mortal
{
    public function __destruct() { leaf(1); } // leaf
    public function __get($name) { return leaf(2); } // leaf
}

function work($mortal, $n)
{
    callback($n); // callback
    assign($mortal->kept, $n); // assign
    array_map('callback', [1, 2, 3]); // array_map
    array_map('holds', [1, 2]); // array_map
    foreach (generate() as $_) $n++; // generate
    foreach (delegate() as $_) $n++; // delegate
    $n += $mortal->property; // Mortal->__get
    try { throws($n); } catch (Exception) {} // throws
}

function milliseconds()
{
    $usage = getrusage(); // getrusage
    return $usage['ru_utime.tv_sec'] * 1000 + $usage['ru_utime.tv_usec'] / 1000;
}

$mortal = new class extends Mortal { public $kept = 0; };
while (milliseconds() < $argv[1]) // milliseconds
    for ($n = 0; $n < 999; $n++) work($mortal, $n); // work
