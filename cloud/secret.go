package cloud

// Secret is a credential. It prints and encodes as a stand-in, so only a conversion to string reveals it.
type Secret string

const redacted = "(redacted)"

func (Secret) String() string { return redacted }

// GoString hides the secret from the verb %#v.
func (Secret) GoString() string { return redacted }

// MarshalText hides the secret from encoders, those of log/slog among them.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }
