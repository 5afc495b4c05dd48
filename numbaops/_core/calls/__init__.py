"""From a user's call to a front: parameter kinds, conversion, ``out=``, and the op records."""
