package osdproto

// PartsNamespace holds the parts of striped objects.
const PartsNamespace = Reserved + "parts"
