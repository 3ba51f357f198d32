package cli

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"slices"

	"github.com/minio/minio-go/v7"
	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/backup"
	"github.com/shoal-storage/shoal/internal/s3client"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

const storeOperand = "s3://BUCKET/PREFIX"

// storeFlags stands for the store that a command names.
type storeFlags struct {
	config s3client.Config
	open   func(call) *backup.Store // Set once the command runs.
	at     s3client.Location
}

// bind completes a command that has storeOperand in its Use line. A wrong location, endpoint or key
// is reported without waiting for the cluster.
func (f *storeFlags) bind(cmd *cobra.Command) *cobra.Command {
	f.config.Register(cmd.Flags())
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if f.at, err = s3client.ParseLocation(args[slices.Index(operands(cmd), storeOperand)]); err != nil {
			return usageError{err}
		}
		client, err := s3client.New(f.config)
		if err != nil {
			return err
		}
		f.open = func(c call) *backup.Store { return backup.NewStore(client, f.at, c.dog.progress) }
		return run(cmd, args)
	}
	return cmd
}

// advise adds the next step to an error about backups.
func (f *storeFlags) advise(err error) error {
	at := shellWord(f.at.String())
	_, damaged := errors.AsType[*backup.DamageError](err)
	request, _ := errors.AsType[*backup.RequestError](err)
	_, stalled := errors.AsType[stalledError](err)
	switch {
	case damaged:
		return withStep(err, `"shoal rbd backups verify %s" shows which backups are whole, and --backup chooses one.`, at)
	case errors.Is(err, backup.ErrChoice):
		return withStep(err, `"shoal rbd backups ls %s" lists what is there.`, at)
	case request != nil && stalled: // Only as text, or the cluster would be blamed.
		return withStep(errors.New(err.Error()), "Check that the S3 store is running, or allow more time with --timeout.")
	case request != nil:
		if step := storeStep(request.Err); step != "" {
			return withStep(err, "%s", step)
		}
	}
	return err
}

// storeStep says what helps with the usual mistakes in setting up a store, or nothing.
func storeStep(err error) string {
	refusal, _ := errors.AsType[minio.ErrorResponse](err)
	switch refusal.Code {
	case "NoSuchBucket":
		return `Check the bucket's name, or make it with an S3 client, as in "aws s3 mb s3://BUCKET".`
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "AccessDenied":
		return "Check the S3 key: it comes from --profile, else $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY, else ~/.aws/credentials."
	case "AuthorizationHeaderMalformed":
		return "Give the store's region with --region or $AWS_REGION."
	}
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return "Give the certificate of the store's authority with --ca-file."
	}
	if _, unreached := errors.AsType[*net.OpError](err); unreached || errors.Is(err, http.ErrSchemeMismatch) {
		return "Check that the S3 store is running at the URL in --endpoint or $AWS_ENDPOINT_URL."
	}
	return ""
}

func filterFlags(cmd *cobra.Command, f *backup.Filter) *cobra.Command {
	cmd.Flags().StringVar(&f.Image, "image", "", "take only backups of the image with this `NAME`, POOL/NAME or id")
	cmd.Flags().StringVar(&f.Snapshot, "snap", "", "take only backups of the snapshot with this `NAME`")
	cmd.Flags().StringVar(&f.Backup, "backup", "", "take only the backup with this `ID`")
	return cmd
}

func sourceOf(m *backup.Manifest) imageSpec {
	return imageSpec{m.Image.Pool, m.Image.Name, m.Snapshot.Name}
}

func (a *app) rbdBackup() *cobra.Command {
	var (
		store storeFlags
		full  bool
	)
	cmd := a.onImage(&cobra.Command{
		Use:   "backup POOL/IMAGE[@SNAP] " + storeOperand,
		Short: "Back up an image to an S3 store, and print the backup's id",
		Long: `Back up a snapshot of an image, also while the image is in use. If none is named, one
is taken, and stays as the base of the next backup. Only the changes are sent if an
earlier snapshot is both in the image and in the store.`,
		Example: "  export AWS_ENDPOINT_URL=https://s3.example.com AWS_ACCESS_KEY_ID=... AWS_SECRET_ACCESS_KEY=...\n  shoal rbd backup vms/disk s3://backups/disk",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		var (
			made  backup.Result
			notes []string // They wait until the bar has gone.
		)
		err := a.imageWork(c, spec, func(opts ...rbd.Option) (err error) {
			made, err = store.open(c).Backup(c.ctx, backup.Request{
				Pool: pool, Image: spec.image, Snapshot: spec.snap, Full: full, Options: opts,
				Notef: func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) },
			})
			return err
		})
		for _, note := range notes {
			notef("%s", note)
		}
		if err != nil {
			return store.advise(err)
		}
		return a.printBackup(made)
	})
	cmd.Flags().BoolVar(&full, "full", false, "send all of the data, and so start a new chain")
	return a.jsonFlag(newBackupJSON, store.bind(cmd))
}

type jsonNewBackup struct {
	jsonBackup
	Existed bool   `json:"existed"`
	WhyFull string `json:"why_full,omitempty"`
}

var newBackupJSON jsonDoc[jsonNewBackup]

func (a *app) printBackup(made backup.Result) error {
	if a.json {
		return newBackupJSON.print(jsonNewBackup{backupOf(made.Manifest), made.Existed, made.WhyFull})
	}
	source, sent := sourceOf(made.Manifest), units.Format(made.Added().Bytes)
	switch {
	case made.Existed:
		notef("%v has been backed up before; --full sends it again", source)
	case made.Base() == "":
		notef("full backup of %v, since %s: sent %s", source, made.WhyFull, sent)
	default:
		notef("incremental backup of %v, on top of %s: sent %s", source, made.Base(), sent)
	}
	_, err := fmt.Println(made.ID)
	return err
}

func (a *app) rbdRestore() *cobra.Command {
	var (
		store  storeFlags
		filter backup.Filter
		out    jsonDoc[jsonBackup]
	)
	cmd := a.onImage(&cobra.Command{
		Use:   "restore " + storeOperand + " POOL/NEW",
		Short: "Make a new image from a backup in an S3 store",
		Long: `Make a new image, in any cluster, from the latest backup or a chosen one. The image
appears only when every piece has passed its checksum, and never replaces another.
For an image in the trash, see "shoal rbd trash restore".`,
		Example: "  shoal rbd restore s3://backups/disk vms/restored\n  shoal rbd restore s3://backups/all vms/restored --image vms/disk --snap monday",
	}, func(c call, pool *librados.Pool, spec imageSpec) error {
		s := store.open(c)
		m, err := s.Latest(c.ctx, filter)
		if errors.Is(err, backup.ErrChoice) && !errors.Is(err, backup.ErrNoBackup) {
			return withStep(store.advise(err), "Choose with --image, --snap or --backup.")
		} else if err != nil {
			return store.advise(err)
		}
		err = a.longWork(c, spec.String(), func(report func(done, total int64)) error {
			return s.Restore(c.ctx, m, pool, spec.image, report)
		})
		switch {
		case errors.Is(err, fs.ErrExist):
			return withStep(err, `Nothing was changed. Restore it under another name; "shoal rbd rename" can swap the two afterwards.`)
		case err != nil:
			return store.advise(err)
		case a.json:
			return out.print(backupOf(m))
		}
		notef("restored %v from backup %s, which is %v of %s", spec, m.ID, sourceOf(m), localTime(m.Snapshot.Created))
		return nil
	})
	return a.jsonFlag(out, filterFlags(store.bind(cmd), &filter))
}
