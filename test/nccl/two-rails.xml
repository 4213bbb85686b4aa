<system version="1">
  <!-- For NCCL_TOPO_FILE: the stand-in's first two GPUs, each on a PCI switch with a NIC of its own. -->
  <cpu numaid="0" affinity="0" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="143">
    <pci busid="0000:e0:00.0" class="0x060400" link_speed="16 GT/s" link_width="16">
      <pci busid="0000:f0:00.0" class="0x030200" link_speed="16 GT/s" link_width="16"/>
      <pci busid="0000:e8:00.0" class="0x020000" link_speed="16 GT/s" link_width="16">
        <nic><net name="rail0" speed="100000"/></nic>
      </pci>
    </pci>
    <pci busid="0000:e1:00.0" class="0x060400" link_speed="16 GT/s" link_width="16">
      <pci busid="0000:f1:00.0" class="0x030200" link_speed="16 GT/s" link_width="16"/>
      <pci busid="0000:e9:00.0" class="0x020000" link_speed="16 GT/s" link_width="16">
        <nic><net name="rail1" speed="100000"/></nic>
      </pci>
    </pci>
  </cpu>
</system>
