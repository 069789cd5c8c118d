# See planted.py.
use threads;
use Time::HiRes qw(clock_gettime CLOCK_THREAD_CPUTIME_ID);

sub planted { my $total = 0; $total = ($total + $_ * $_) % 999983 for 1 .. $_[0]; $total }
sub descend { $_[0] ? descend($_[0] - 1, $_[1]) : planted($_[1]) }

threads->create(sub { sleep })->detach for 1 .. $ARGV[1];
my $start = clock_gettime(CLOCK_THREAD_CPUTIME_ID);
descend(27, $ARGV[0]);
printf "%d\n", 1e9 * (clock_gettime(CLOCK_THREAD_CPUTIME_ID) - $start);
