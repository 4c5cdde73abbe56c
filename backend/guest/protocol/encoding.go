package protocol

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// bodies lists the types that a Message can have as its Body. A frame names one by its place here.
var bodies = []any{
	Hello{}, Welcome{}, Start{}, Size{}, Signal{}, Kill{},
	Output{}, Descriptor{}, Note{}, Figure{}, Collected{}, Asleep{}, Exit{},
	Proxied{}, Connect{}, Unroutable{}, Dial{}, Accepted{}, Refused{}, Query{}, Resolution{}, Ports{},
	Question{}, Verdict{}, Draft{}, Notices{}, Unnamed{}, Refusal{},
}

// Bodies are CBOR. Strings go as bytes, since a path or an argument need not be UTF-8.
var (
	encoding = sync.OnceValue(func() cbor.UserBufferEncMode {
		mode, _ := cbor.EncOptions{String: cbor.StringToByteString}.UserBufferEncMode()
		return mode
	})
	decoding = sync.OnceValue(func() cbor.DecMode {
		mode, _ := cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed}.DecMode()
		return mode
	})
)

func kindOf(body any) byte {
	wanted := reflect.TypeOf(body)
	i := slices.IndexFunc(bodies, func(each any) bool { return reflect.TypeOf(each) == wanted })
	if i < 0 {
		panic(fmt.Sprintf("protocol: %T is not a message", body))
	}
	return firstBody + byte(i)
}

func decode(kind byte, payload []byte) (any, error) {
	if kind < firstBody || int(kind-firstBody) >= len(bodies) {
		return nil, fmt.Errorf("%w: a frame of the unknown kind %d", ErrCorrupt, kind)
	}
	body := reflect.New(reflect.TypeOf(bodies[kind-firstBody]))
	if err := decoding().Unmarshal(payload, body.Interface()); err != nil {
		return nil, fmt.Errorf("%w: a bad %s", ErrCorrupt, body.Elem().Type().Name())
	}
	return body.Elem().Interface(), nil
}
