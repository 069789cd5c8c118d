"""Takes the place of the unit tests where they cannot be built."""

import unittest

raise unittest.SkipTest("deltac was configured without the Check library")
