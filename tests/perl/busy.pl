# Runs for so many seconds of CPU time. A comment names what each line calls, so any sample can be
# checked.
use List::Util 'first';

sub leaf { my $sum = 0; $sum += $_ for 1 .. 5; $sum }
sub callback { leaf() + 1 } # leaf
sub dies { die "up\n" }
sub Mortal::DESTROY { leaf() } # leaf
sub Tied::TIESCALAR { bless [], 'Tied' }
sub Tied::FETCH { leaf() } # leaf
tie my $tied, 'Tied';

sub work {
	callback(); # callback
	my @sorted = sort callback 1, 2, 3; # callback
	first { !leaf() } 1, 2; # __ANON__ leaf
	my $value = $tied; # Tied::FETCH
	eval { dies() }; # (eval) dies
	bless([], 'Mortal') && 1; 1; # (eval) Mortal::DESTROY
}

while ((times)[0] < $ARGV[0]) {
	work() for 1 .. 1000; # work
}
