"""A container gets exactly its devices, from Docker, from Podman and from the oci driver."""

from cards import GREEDY, LOOK, SEEN_WITH_LARGE, SEEN_WITH_NONE, Cards, memory, wants, with_devices
from containers import UNPLUGGED, DockerTest, boxed
from engine import PASSWORD, REGISTRY, USER, Podman, isolate
from support import block

setUpModule = isolate


class DockerDevices(DockerTest):
    def container(self):
        return boxed(LOOK, UNPLUGGED, extra=GREEDY)

    def test_a_container_gets_its_devices_and_one_that_asked_for_none_gets_none(self):
        cards = Cards(self.cluster)
        self.engine.start()
        self.engine.add_image()
        self.agent = self.cluster.single(top=cards.settings)
        look = self.container()
        self.assertEqual(self.output(with_devices(look, wants(memory(">", "40 GB")))), SEEN_WITH_LARGE)
        self.assertEqual(self.output(look), SEEN_WITH_NONE)


class OciDevices(DockerDevices):
    def container(self):
        self.engine.publish(f"{REGISTRY}/app:1")
        login = block("auth", f'username = "{USER}"', f'password = "{PASSWORD}"')
        return boxed(LOOK, UNPLUGGED, login, image=f"{REGISTRY}/app:1", extra=GREEDY).replace('"docker"', '"oci"')


class PodmanDevices(DockerDevices):
    engine_type = Podman
