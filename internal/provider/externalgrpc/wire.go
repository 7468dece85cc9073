package externalgrpc

import (
	"errors"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// message is an encoded protocol buffer. The protocol's few messages are written and read by field
// number, which lets one request carry the fields of both of its generations.
type message []byte

func (m message) withBytes(number protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), value)
}

func (m message) withText(number protowire.Number, value string) message {
	return m.withBytes(number, []byte(value))
}

// withInt serves int32 and int64 alike: a negative one of either takes ten bytes.
func (m message) withInt(number protowire.Number, value int64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), uint64(value))
}

func (m message) withDouble(number protowire.Number, value float64) message {
	return protowire.AppendFixed64(protowire.AppendTag(m, number, protowire.Fixed64Type), math.Float64bits(value))
}

func (m message) withMap(number protowire.Number, entries map[string]string) message {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		m = m.withBytes(number, message{}.withText(1, key).withText(2, entries[key]))
	}
	return m
}

// fields is one level of a decoded message. A field that is absent reads as zero.
type fields struct {
	scalars map[protowire.Number]uint64
	blobs   map[protowire.Number][][]byte
	// fault is shared with the messages nested in this one, so that one check covers a whole reply.
	fault *error
}

var errMalformed = errors.New("the server's reply is malformed")

func decode(data []byte) fields { return fields{fault: new(error)}.nested(data) }

func (f fields) nested(data []byte) fields {
	inner := fields{map[protowire.Number]uint64{}, map[protowire.Number][][]byte{}, f.fault}
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			*f.fault = errMalformed
			break
		}
		_, _, tag := protowire.ConsumeTag(data)
		switch value := data[tag:size]; kind {
		case protowire.VarintType:
			inner.scalars[number], _ = protowire.ConsumeVarint(value)
		case protowire.Fixed64Type:
			inner.scalars[number], _ = protowire.ConsumeFixed64(value)
		case protowire.BytesType:
			blob, _ := protowire.ConsumeBytes(value)
			inner.blobs[number] = append(inner.blobs[number], blob)
		}
		data = data[size:]
	}
	return inner
}

func (f fields) err() error { return *f.fault }

func (f fields) has(number protowire.Number) bool { return len(f.blobs[number]) > 0 }

func (f fields) int64(number protowire.Number) int64 { return int64(f.scalars[number]) }

func (f fields) int(number protowire.Number) int { return int(int32(f.scalars[number])) }

func (f fields) double(number protowire.Number) float64 {
	return math.Float64frombits(f.scalars[number])
}

func (f fields) bytes(number protowire.Number) []byte {
	if all := f.blobs[number]; len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}

func (f fields) text(number protowire.Number) string { return string(f.bytes(number)) }

func (f fields) message(number protowire.Number) fields { return f.nested(f.bytes(number)) }

func (f fields) repeated(number protowire.Number) (all []fields) {
	for _, blob := range f.blobs[number] {
		all = append(all, f.nested(blob))
	}
	return all
}

// passThrough is the gRPC codec for messages that are already encoded.
type passThrough struct{}

func (passThrough) Name() string { return "proto" }

func (passThrough) Marshal(request any) ([]byte, error) { return request.(message), nil }

func (passThrough) Unmarshal(data []byte, reply any) error {
	*reply.(*message) = slices.Clone(data)
	return nil
}
