# For the guests, whose Perl has no modules. It prints its own stack as folded frames.
# Then it calls getppid under that stack, or with an argument reads from its standard input.
sub point {
	my @frames;
	for (my $level = 0; my $name = (caller $level)[3]; $level++) { unshift @frames, $name }
	syswrite STDOUT, 'stack ' . join(';', map { "$_ (guest.pl)" } '(main)', @frames) . "\n";
	@ARGV ? sysread STDIN, my $byte, 1 : getppid;
}

sub Tied::TIESCALAR { bless [], 'Tied' }
sub Tied::FETCH { eval { point() } }
sub compare { tie my $tied, 'Tied'; 0 + $tied }
sub work { my @sorted = sort compare 1, 2 }

work();
