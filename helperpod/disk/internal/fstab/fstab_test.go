package fstab

import "testing"

func TestOnlyAnEntryThatIsNotMountedIsASign(t *testing.T) {
	table := Parse(`# UNCONFIGURED FSTAB FOR BASE SYSTEM
UUID=1 /     ext4  defaults 0 1
UUID=2 /var  xfs   defaults 0 2
UUID=3 /home btrfs compress=zstd,subvol=home 0 0
/swap.img none swap sw 0 0
LABEL=data	/mnt/disk1/	ext4	nofail
#LABEL=old /mnt/old ext4 defaults
/dev/sdc /mnt/my\040disk
/dev/sdd /data xfs defaults
/dev/sde /data/fast xfs defaults
/opt/big/vols /srv/vols none bind
broken`)
	for _, test := range []struct{ base, root, want string }{
		{"/var/lib/anynode", "/lib/anynode", ""},
		{"/var/lib/anynode", "/ostree/deploy/os/var/lib/anynode", ""},
		{"/mnt/disk1", "/mnt/disk1", "/mnt/disk1"},
		{"/mnt/disk1/vols", "/@/mnt/disk1/vols", "/mnt/disk1"},
		{"/mnt/disk1/vols", "/vols", ""},
		{"/mnt/disk1", "/", ""},
		{"/mnt/disk10", "/mnt/disk10", ""},
		{"/mnt/old", "/mnt/old", ""},
		{"/mnt/my disk/v", "/mnt/my disk/v", "/mnt/my disk"},
		{"/home/vols", "/home/vols", ""},
		{"/home/vols", "/root/home/vols", "/home"},
		{"/data/fast/vols", "/fast/vols", "/data/fast"},
		{"/srv/vols", "/opt/big/vols", ""},
		{"/srv/vols", "/srv/vols", "/srv/vols"},
	} {
		if got := table.Unmounted(test.base, test.root); got != test.want {
			t.Errorf("%s at %s in its filesystem: got %q, want %q", test.base, test.root, got, test.want)
		}
	}
}
