package monproto

import (
	"fmt"
	"reflect"

	"github.com/shoal-storage/shoal/placement"
	"github.com/shoal-storage/shoal/rados"
)

// Edit changes the topology, or the part that OSDs play in it. One of its
// pointers is set. An item is a bucket's name, or an OSD's as in "osd.1".
type Edit struct {
	Request rados.UUID // As in CreatePool.
	DryRun  bool

	AddBucket    *AddBucket    `msgpack:",omitempty"`
	Move         *Link         `msgpack:",omitempty"`
	Link         *Link         `msgpack:",omitempty"`
	Unlink       *Link         `msgpack:",omitempty"`
	RenameBucket *RenameBucket `msgpack:",omitempty"`
	RemoveBucket *string       `msgpack:",omitempty"`
	SetWeight    *SetWeight    `msgpack:",omitempty"`
	SetClass     *SetClass     `msgpack:",omitempty"`
	RemoveRule   *string       `msgpack:",omitempty"`
	Patch        *Patch        `msgpack:",omitempty"`

	AddRule *placement.Rule `msgpack:",omitempty"`

	Mark        *Mark        `msgpack:",omitempty"`
	Replace     *Replace     `msgpack:",omitempty"`
	RemoveOSDs  *OSDs        `msgpack:",omitempty"`
	Maintenance *Maintenance `msgpack:",omitempty"`
}

// AddBucket makes an empty bucket.
type AddBucket struct {
	Name, Type string
	Parent     string // Empty for the main root, or for none if it is a root itself.
	NewType    bool   // Type is no typo, though it is not known.
}

// Link names an item and a bucket that holds it, or is to.
type Link struct{ Item, Parent string }

// RenameBucket renames a bucket, in the rules too.
type RenameBucket struct{ From, To string }

// SetWeight sets the weight of an OSD.
type SetWeight struct {
	OSD    rados.OSDID
	Weight placement.Weight
}

// SetClass sets the class of some OSDs.
type SetClass struct {
	OSDs     []rados.OSDID
	Class    string // Empty for none.
	NewClass bool   // Class is no typo, though it is not known.
}

// Mark takes OSDs in or out.
type Mark struct {
	OSDs []rados.OSDID
	In   bool
	// Drain also refuses if a pool on them was short of places already.
	Drain bool
}

// Replace gives New the place of Old, which goes out.
type Replace struct{ Old, New rados.OSDID }

// OSDs names some OSDs.
type OSDs struct{ IDs []rados.OSDID }

// Maintenance begins or ends the maintenance of a host.
type Maintenance struct {
	Host string
	On   bool
}

// String describes the part that is set, for a log.
func (e Edit) String() string {
	v := reflect.ValueOf(e)
	for i := range v.NumField() {
		if part := v.Field(i); part.Kind() == reflect.Pointer && !part.IsNil() {
			return fmt.Sprintf("%s %.255s", v.Type().Field(i).Name, fmt.Sprintf("%+v", part.Elem()))
		}
	}
	return "nothing"
}
