"""Network definitions. They read no data and never select a device."""
