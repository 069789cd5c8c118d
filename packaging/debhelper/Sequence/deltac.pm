# The debhelper add-on. A file's ID is final only after dh_dwz and dh_strip.
use strict;
use warnings;
use Debian::Debhelper::Dh_Lib;

insert_after('dh_strip', 'dh_deltac');

1;
