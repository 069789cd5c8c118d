<?php
// For points.php.
Points\point();
