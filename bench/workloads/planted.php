<?php
// See planted.py. PHP has no threads.
function planted($count)
{
    for ($total = $i = 0; $i < $count; $i++)
        $total = ($total + $i * $i) % 999983;
    return $total;
}

function descend($depth, $count) { return $depth ? descend($depth - 1, $count) : planted($count); }

function now()
{
    $used = getrusage();
    return 1000000000 * ($used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec']) +
           1000 * ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']);
}

$start = now();
descend(27, (int)$argv[1]);
echo now() - $start, "\n";
