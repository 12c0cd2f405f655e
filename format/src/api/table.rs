//! The table of functions.

/// Calls `$then!` with one row for each function:
/// `code name(parameter: Kind, …) -> Returns, CAPTURED or LISTED;`
///
/// Codes and the order of parameters are part of the file format.
#[macro_export]
macro_rules! each_function {
    ($then:ident) => {
        $then! {
            0 clGetPlatformIDs(capacity: Uint, platforms: Found(Platform), count: Pointer)
                -> Status, CAPTURED;
            1 clGetPlatformInfo(platform: Handle(Platform), name: Enum, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            2 clGetDeviceIDs(platform: Handle(Platform), device_type: Bits(DeviceType),
                capacity: Uint, devices: Found(Device), count: Pointer) -> Status, CAPTURED;
            3 clGetDeviceInfo(device: Handle(Device), name: Enum, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            4 clCreateContext(properties: PropertyList, num_devices: Uint, devices: Handles(Device),
                notify: Pointer, user_data: Pointer, errcode: Errcode) -> New(Context), CAPTURED;
            5 clCreateContextFromType(properties: PropertyList, device_type: Bits(DeviceType),
                notify: Pointer, user_data: Pointer, errcode: Errcode) -> New(Context), CAPTURED;
            6 clRetainContext(context: Handle(Context)) -> Status, CAPTURED;
            7 clReleaseContext(context: Handle(Context)) -> Status, CAPTURED;
            8 clGetContextInfo(context: Handle(Context), name: Enum, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            9 clCreateCommandQueue(context: Handle(Context), device: Handle(Device),
                properties: Bits(QueueMode), errcode: Errcode) -> New(Queue), CAPTURED;
            10 clRetainCommandQueue(queue: Handle(Queue)) -> Status, CAPTURED;
            11 clReleaseCommandQueue(queue: Handle(Queue)) -> Status, CAPTURED;
            12 clGetCommandQueueInfo(queue: Handle(Queue), name: Enum, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            13 clSetCommandQueueProperty(queue: Handle(Queue), properties: Bits(QueueMode),
                enable: Uint, old: Pointer) -> Status, LISTED;
            14 clCreateBuffer(context: Handle(Context), flags: Bits(Mem), size: Size,
                host_ptr: Pointer, errcode: Errcode) -> New(Memory), CAPTURED;
            15 clCreateImage2D(context: Handle(Context), flags: Bits(Mem), format: ImageFormat,
                width: Size, height: Size, row_pitch: Size, host_ptr: Pointer, errcode: Errcode)
                -> New(Memory), CAPTURED;
            16 clCreateImage3D(context: Handle(Context), flags: Bits(Mem), format: ImageFormat,
                width: Size, height: Size, depth: Size, row_pitch: Size, slice_pitch: Size,
                host_ptr: Pointer, errcode: Errcode) -> New(Memory), CAPTURED;
            17 clRetainMemObject(memory: Handle(Memory)) -> Status, CAPTURED;
            18 clReleaseMemObject(memory: Handle(Memory)) -> Status, CAPTURED;
            19 clGetSupportedImageFormats(context: Handle(Context), flags: Bits(Mem),
                image_type: Enum, capacity: Uint, formats: Pointer, count: Pointer) -> Status,
                CAPTURED;
            20 clGetMemObjectInfo(memory: Handle(Memory), name: Enum, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            21 clGetImageInfo(memory: Handle(Memory), name: Enum, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            22 clCreateSampler(context: Handle(Context), normalized: Uint, addressing: Enum,
                filter: Enum, errcode: Errcode) -> New(Sampler), CAPTURED;
            23 clRetainSampler(sampler: Handle(Sampler)) -> Status, CAPTURED;
            24 clReleaseSampler(sampler: Handle(Sampler)) -> Status, CAPTURED;
            25 clGetSamplerInfo(sampler: Handle(Sampler), name: Enum, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            26 clCreateProgramWithSource(context: Handle(Context), count: Uint, strings: Pointer,
                lengths: Pointer, errcode: Errcode) -> New(Program), CAPTURED;
            27 clCreateProgramWithBinary(context: Handle(Context), num_devices: Uint,
                devices: Handles(Device), lengths: Pointer, binaries: Pointer, status: Pointer,
                errcode: Errcode) -> New(Program), CAPTURED;
            28 clRetainProgram(program: Handle(Program)) -> Status, CAPTURED;
            29 clReleaseProgram(program: Handle(Program)) -> Status, CAPTURED;
            30 clBuildProgram(program: Handle(Program), num_devices: Uint, devices: Handles(Device),
                options: Text, notify: Pointer, user_data: Pointer) -> Status, CAPTURED;
            31 clUnloadCompiler() -> Status, CAPTURED;
            32 clGetProgramInfo(program: Handle(Program), name: Enum, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            33 clGetProgramBuildInfo(program: Handle(Program), device: Handle(Device), name: Enum,
                size: Size, value: Pointer, size_ret: Pointer) -> Status, CAPTURED;
            34 clCreateKernel(program: Handle(Program), name: Text, errcode: Errcode)
                -> New(Kernel), CAPTURED;
            35 clCreateKernelsInProgram(program: Handle(Program), capacity: Uint,
                kernels: Found(Kernel), count: Pointer) -> Status, CAPTURED;
            36 clRetainKernel(kernel: Handle(Kernel)) -> Status, CAPTURED;
            37 clReleaseKernel(kernel: Handle(Kernel)) -> Status, CAPTURED;
            38 clSetKernelArg(kernel: Handle(Kernel), index: Uint, size: Size, value: Argument)
                -> Status, CAPTURED;
            39 clGetKernelInfo(kernel: Handle(Kernel), name: Enum, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            40 clGetKernelWorkGroupInfo(kernel: Handle(Kernel), device: Handle(Device), name: Enum,
                size: Size, value: Pointer, size_ret: Pointer) -> Status, CAPTURED;
            41 clWaitForEvents(num_events: Uint, events: Handles(Event)) -> Status, CAPTURED;
            42 clGetEventInfo(event: Handle(Event), name: Enum, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            43 clRetainEvent(event: Handle(Event)) -> Status, CAPTURED;
            44 clReleaseEvent(event: Handle(Event)) -> Status, CAPTURED;
            45 clGetEventProfilingInfo(event: Handle(Event), name: Enum, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            46 clFlush(queue: Handle(Queue)) -> Status, CAPTURED;
            47 clFinish(queue: Handle(Queue)) -> Status, CAPTURED;
            48 clEnqueueReadBuffer(queue: Handle(Queue), memory: Handle(Memory), blocking: Uint,
                offset: Size, size: Size, host_ptr: Pointer, num_events: Uint,
                wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            49 clEnqueueWriteBuffer(queue: Handle(Queue), memory: Handle(Memory), blocking: Uint,
                offset: Size, size: Size, host_ptr: Pointer, num_events: Uint,
                wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            50 clEnqueueCopyBuffer(queue: Handle(Queue), src: Handle(Memory), dst: Handle(Memory),
                src_offset: Size, dst_offset: Size, size: Size, num_events: Uint,
                wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            51 clEnqueueReadImage(queue: Handle(Queue), memory: Handle(Memory), blocking: Uint,
                origin: Triple, region: Triple, row_pitch: Size, slice_pitch: Size,
                host_ptr: Pointer, num_events: Uint, wait_list: Handles(Event), event: NewEvent)
                -> Status, CAPTURED;
            52 clEnqueueWriteImage(queue: Handle(Queue), memory: Handle(Memory), blocking: Uint,
                origin: Triple, region: Triple, row_pitch: Size, slice_pitch: Size,
                host_ptr: Pointer, num_events: Uint, wait_list: Handles(Event), event: NewEvent)
                -> Status, CAPTURED;
            53 clEnqueueCopyImage(queue: Handle(Queue), src: Handle(Memory), dst: Handle(Memory),
                src_origin: Triple, dst_origin: Triple, region: Triple, num_events: Uint,
                wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            54 clEnqueueCopyImageToBuffer(queue: Handle(Queue), src: Handle(Memory),
                dst: Handle(Memory), src_origin: Triple, region: Triple, dst_offset: Size,
                num_events: Uint, wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            55 clEnqueueCopyBufferToImage(queue: Handle(Queue), src: Handle(Memory),
                dst: Handle(Memory), src_offset: Size, dst_origin: Triple, region: Triple,
                num_events: Uint, wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            56 clEnqueueMapBuffer(queue: Handle(Queue), memory: Handle(Memory), blocking: Uint,
                flags: Bits(Map), offset: Size, size: Size, num_events: Uint,
                wait_list: Handles(Event), event: NewEvent, errcode: Errcode) -> Other, CAPTURED;
            57 clEnqueueMapImage(queue: Handle(Queue), memory: Handle(Memory), blocking: Uint,
                flags: Bits(Map), origin: Triple, region: Triple, row_pitch: Pointer,
                slice_pitch: Pointer, num_events: Uint, wait_list: Handles(Event), event: NewEvent,
                errcode: Errcode) -> Other, CAPTURED;
            58 clEnqueueUnmapMemObject(queue: Handle(Queue), memory: Handle(Memory),
                mapped_ptr: Pointer, num_events: Uint, wait_list: Handles(Event), event: NewEvent)
                -> Status, CAPTURED;
            59 clEnqueueNDRangeKernel(queue: Handle(Queue), kernel: Handle(Kernel), work_dim: Uint,
                offset: Dims, global: Dims, local: Dims, num_events: Uint,
                wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            60 clEnqueueTask(queue: Handle(Queue), kernel: Handle(Kernel), num_events: Uint,
                wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            61 clEnqueueNativeKernel(queue: Handle(Queue), function: Pointer, args: Pointer,
                size: Size, count: Uint, memories: Handles(Memory), locations: Pointer,
                num_events: Uint, wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            62 clEnqueueMarker(queue: Handle(Queue), event: NewEvent) -> Status, CAPTURED;
            63 clEnqueueWaitForEvents(queue: Handle(Queue), num_events: Uint,
                events: Handles(Event)) -> Status, CAPTURED;
            64 clEnqueueBarrier(queue: Handle(Queue)) -> Status, CAPTURED;
            65 clGetExtensionFunctionAddress(name: Text) -> Other, CAPTURED;
            66 clCreateFromGLBuffer(context: Handle(Context), flags: Bits(Mem), buffer: Uint,
                errcode: Errcode) -> New(Memory), CAPTURED;
            67 clCreateFromGLTexture2D(context: Handle(Context), flags: Bits(Mem), target: Uint,
                level: Int, texture: Uint, errcode: Errcode) -> New(Memory), CAPTURED;
            68 clCreateFromGLTexture3D(context: Handle(Context), flags: Bits(Mem), target: Uint,
                level: Int, texture: Uint, errcode: Errcode) -> New(Memory), CAPTURED;
            69 clCreateFromGLRenderbuffer(context: Handle(Context), flags: Bits(Mem),
                renderbuffer: Uint, errcode: Errcode) -> New(Memory), CAPTURED;
            70 clGetGLObjectInfo(memory: Handle(Memory), object_type: Pointer, object_name: Pointer)
                -> Status, CAPTURED;
            71 clGetGLTextureInfo(memory: Handle(Memory), name: Enum, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            72 clEnqueueAcquireGLObjects(queue: Handle(Queue), count: Uint,
                memories: Handles(Memory), num_events: Uint, wait_list: Handles(Event),
                event: NewEvent) -> Status, CAPTURED;
            73 clEnqueueReleaseGLObjects(queue: Handle(Queue), count: Uint,
                memories: Handles(Memory), num_events: Uint, wait_list: Handles(Event),
                event: NewEvent) -> Status, CAPTURED;
            74 clGetGLContextInfoKHR(properties: PropertyList, name: Enum, size: Size,
                value: Pointer, size_ret: Pointer) -> Status, CAPTURED;
            81 clSetEventCallback(event: Handle(Event), status: Int, notify: Pointer,
                user_data: Pointer) -> Status, CAPTURED;
            82 clCreateSubBuffer(memory: Handle(Memory), flags: Bits(Mem), create_type: Enum,
                region: Pointer, errcode: Errcode) -> New(Memory), CAPTURED;
            83 clSetMemObjectDestructorCallback(memory: Handle(Memory), notify: Pointer,
                user_data: Pointer) -> Status, CAPTURED;
            84 clCreateUserEvent(context: Handle(Context), errcode: Errcode) -> New(Event),
                CAPTURED;
            85 clSetUserEventStatus(event: Handle(Event), status: Int) -> Status, CAPTURED;
            86 clEnqueueReadBufferRect(queue: Handle(Queue), memory: Handle(Memory), blocking: Uint,
                origin: Triple, host_origin: Triple, region: Triple, row_pitch: Size,
                slice_pitch: Size, host_row_pitch: Size, host_slice_pitch: Size, host_ptr: Pointer,
                num_events: Uint, wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            87 clEnqueueWriteBufferRect(queue: Handle(Queue), memory: Handle(Memory),
                blocking: Uint, origin: Triple, host_origin: Triple, region: Triple,
                row_pitch: Size, slice_pitch: Size, host_row_pitch: Size, host_slice_pitch: Size,
                host_ptr: Pointer, num_events: Uint, wait_list: Handles(Event), event: NewEvent)
                -> Status, CAPTURED;
            88 clEnqueueCopyBufferRect(queue: Handle(Queue), src: Handle(Memory),
                dst: Handle(Memory), src_origin: Triple, dst_origin: Triple, region: Triple,
                src_row_pitch: Size, src_slice_pitch: Size, dst_row_pitch: Size,
                dst_slice_pitch: Size, num_events: Uint, wait_list: Handles(Event), event: NewEvent)
                -> Status, CAPTURED;
            89 clCreateSubDevicesEXT(device: Handle(Device), properties: Pointer, capacity: Uint,
                devices: Found(Device), count: Pointer) -> Status, CAPTURED;
            90 clRetainDeviceEXT(device: Handle(Device)) -> Status, CAPTURED;
            91 clReleaseDeviceEXT(device: Handle(Device)) -> Status, CAPTURED;
            92 clCreateEventFromGLsyncKHR(context: Handle(Context), sync: Pointer, errcode: Errcode)
                -> New(Event), CAPTURED;
            93 clCreateSubDevices(device: Handle(Device), properties: Pointer, capacity: Uint,
                devices: Found(Device), count: Pointer) -> Status, CAPTURED;
            94 clRetainDevice(device: Handle(Device)) -> Status, CAPTURED;
            95 clReleaseDevice(device: Handle(Device)) -> Status, CAPTURED;
            96 clCreateImage(context: Handle(Context), flags: Bits(Mem), format: ImageFormat,
                desc: Pointer, host_ptr: Pointer, errcode: Errcode) -> New(Memory), CAPTURED;
            97 clCreateProgramWithBuiltInKernels(context: Handle(Context), num_devices: Uint,
                devices: Handles(Device), names: Text, errcode: Errcode) -> New(Program), CAPTURED;
            98 clCompileProgram(program: Handle(Program), num_devices: Uint,
                devices: Handles(Device), options: Text, num_headers: Uint,
                headers: Handles(Program), header_names: Pointer, notify: Pointer,
                user_data: Pointer) -> Status, CAPTURED;
            99 clLinkProgram(context: Handle(Context), num_devices: Uint, devices: Handles(Device),
                options: Text, num_programs: Uint, programs: Handles(Program), notify: Pointer,
                user_data: Pointer, errcode: Errcode) -> New(Program), CAPTURED;
            100 clUnloadPlatformCompiler(platform: Handle(Platform)) -> Status, CAPTURED;
            101 clGetKernelArgInfo(kernel: Handle(Kernel), index: Uint, name: Enum, size: Size,
                value: Pointer, size_ret: Pointer) -> Status, CAPTURED;
            102 clEnqueueFillBuffer(queue: Handle(Queue), memory: Handle(Memory), pattern: Pointer,
                pattern_size: Size, offset: Size, size: Size, num_events: Uint,
                wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            103 clEnqueueFillImage(queue: Handle(Queue), memory: Handle(Memory), color: Pointer,
                origin: Triple, region: Triple, num_events: Uint, wait_list: Handles(Event),
                event: NewEvent) -> Status, CAPTURED;
            104 clEnqueueMigrateMemObjects(queue: Handle(Queue), count: Uint,
                memories: Handles(Memory), flags: Bits(Migration), num_events: Uint,
                wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            105 clEnqueueMarkerWithWaitList(queue: Handle(Queue), num_events: Uint,
                wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            106 clEnqueueBarrierWithWaitList(queue: Handle(Queue), num_events: Uint,
                wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            107 clGetExtensionFunctionAddressForPlatform(platform: Handle(Platform), name: Text)
                -> Other, CAPTURED;
            108 clCreateFromGLTexture(context: Handle(Context), flags: Bits(Mem), target: Uint,
                level: Int, texture: Uint, errcode: Errcode) -> New(Memory), CAPTURED;
            119 clCreateFromEGLImageKHR(context: Handle(Context), display: Pointer, image: Pointer,
                flags: Bits(Mem), properties: PropertyList, errcode: Errcode) -> New(Memory),
                CAPTURED;
            120 clEnqueueAcquireEGLObjectsKHR(queue: Handle(Queue), count: Uint,
                memories: Handles(Memory), num_events: Uint, wait_list: Handles(Event),
                event: NewEvent) -> Status, CAPTURED;
            121 clEnqueueReleaseEGLObjectsKHR(queue: Handle(Queue), count: Uint,
                memories: Handles(Memory), num_events: Uint, wait_list: Handles(Event),
                event: NewEvent) -> Status, CAPTURED;
            122 clCreateEventFromEGLSyncKHR(context: Handle(Context), sync: Pointer,
                display: Pointer, errcode: Errcode) -> New(Event), CAPTURED;
            123 clCreateCommandQueueWithProperties(context: Handle(Context), device: Handle(Device),
                properties: PropertyList, errcode: Errcode) -> New(Queue), CAPTURED;
            124 clCreatePipe(context: Handle(Context), flags: Bits(Mem), packet_size: Uint,
                max_packets: Uint, properties: PropertyList, errcode: Errcode) -> New(Memory),
                CAPTURED;
            125 clGetPipeInfo(memory: Handle(Memory), name: Enum, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            126 clSVMAlloc(context: Handle(Context), flags: Bits(Mem), size: Size, alignment: Uint)
                -> Other, CAPTURED;
            127 clSVMFree(context: Handle(Context), pointer: Pointer) -> Other, CAPTURED;
            128 clEnqueueSVMFree(queue: Handle(Queue), count: Uint, pointers: Pointer,
                notify: Pointer, user_data: Pointer, num_events: Uint, wait_list: Handles(Event),
                event: NewEvent) -> Status, CAPTURED;
            129 clEnqueueSVMMemcpy(queue: Handle(Queue), blocking: Uint, dst_ptr: Pointer, src_ptr: Pointer,
                size: Size, num_events: Uint, wait_list: Handles(Event), event: NewEvent) -> Status,
                CAPTURED;
            130 clEnqueueSVMMemFill(queue: Handle(Queue), pointer: Pointer, pattern: Pointer,
                pattern_size: Size, size: Size, num_events: Uint, wait_list: Handles(Event),
                event: NewEvent) -> Status, CAPTURED;
            131 clEnqueueSVMMap(queue: Handle(Queue), blocking: Uint, flags: Bits(Map),
                pointer: Pointer, size: Size, num_events: Uint, wait_list: Handles(Event),
                event: NewEvent) -> Status, CAPTURED;
            132 clEnqueueSVMUnmap(queue: Handle(Queue), pointer: Pointer, num_events: Uint,
                wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            133 clCreateSamplerWithProperties(context: Handle(Context), properties: PropertyList,
                errcode: Errcode) -> New(Sampler), CAPTURED;
            134 clSetKernelArgSVMPointer(kernel: Handle(Kernel), index: Uint, pointer: Pointer)
                -> Status, CAPTURED;
            135 clSetKernelExecInfo(kernel: Handle(Kernel), name: Enum, size: Size, value: Pointer)
                -> Status, CAPTURED;
            136 clGetKernelSubGroupInfoKHR(kernel: Handle(Kernel), device: Handle(Device),
                name: Enum, input_size: Size, input: Pointer, size: Size, value: Pointer,
                size_ret: Pointer) -> Status, CAPTURED;
            137 clCloneKernel(kernel: Handle(Kernel), errcode: Errcode) -> New(Kernel), CAPTURED;
            138 clCreateProgramWithIL(context: Handle(Context), il: Pointer, length: Size,
                errcode: Errcode) -> New(Program), CAPTURED;
            139 clEnqueueSVMMigrateMem(queue: Handle(Queue), count: Uint, pointers: Pointer,
                sizes: Pointer, flags: Bits(Migration), num_events: Uint, wait_list: Handles(Event),
                event: NewEvent) -> Status, CAPTURED;
            140 clGetDeviceAndHostTimer(device: Handle(Device), device_time: Pointer,
                host_time: Pointer) -> Status, CAPTURED;
            141 clGetHostTimer(device: Handle(Device), host_time: Pointer) -> Status, CAPTURED;
            142 clGetKernelSubGroupInfo(kernel: Handle(Kernel), device: Handle(Device), name: Enum,
                input_size: Size, input: Pointer, size: Size, value: Pointer, size_ret: Pointer)
                -> Status, CAPTURED;
            143 clSetDefaultDeviceCommandQueue(context: Handle(Context), device: Handle(Device),
                queue: Handle(Queue)) -> Status, CAPTURED;
            144 clSetProgramReleaseCallback(program: Handle(Program), notify: Pointer,
                user_data: Pointer) -> Status, CAPTURED;
            145 clSetProgramSpecializationConstant(program: Handle(Program), id: Uint, size: Size,
                value: Pointer) -> Status, CAPTURED;
            146 clCreateBufferWithProperties(context: Handle(Context), properties: PropertyList,
                flags: Bits(Mem), size: Size, host_ptr: Pointer, errcode: Errcode) -> New(Memory),
                CAPTURED;
            147 clCreateImageWithProperties(context: Handle(Context), properties: PropertyList,
                flags: Bits(Mem), format: ImageFormat, desc: Pointer, host_ptr: Pointer,
                errcode: Errcode) -> New(Memory), CAPTURED;
            148 clSetContextDestructorCallback(context: Handle(Context), notify: Pointer,
                user_data: Pointer) -> Status, CAPTURED;
            256 clCreateCommandQueueWithPropertiesKHR(context: Handle(Context),
                device: Handle(Device), properties: PropertyList, errcode: Errcode) -> New(Queue),
                CAPTURED;
            257 clCreateProgramWithILKHR(context: Handle(Context), il: Pointer, length: Size,
                errcode: Errcode) -> New(Program), CAPTURED;
            258 clHostMemAllocINTEL(context: Handle(Context), properties: PropertyList, size: Size,
                alignment: Uint, errcode: Errcode) -> Other, CAPTURED;
            259 clDeviceMemAllocINTEL(context: Handle(Context), device: Handle(Device),
                properties: PropertyList, size: Size, alignment: Uint, errcode: Errcode) -> Other,
                CAPTURED;
            260 clSharedMemAllocINTEL(context: Handle(Context), device: Handle(Device),
                properties: PropertyList, size: Size, alignment: Uint, errcode: Errcode) -> Other,
                CAPTURED;
            261 clMemFreeINTEL(context: Handle(Context), pointer: Pointer) -> Status, CAPTURED;
            262 clMemBlockingFreeINTEL(context: Handle(Context), pointer: Pointer) -> Status,
                CAPTURED;
            263 clGetMemAllocInfoINTEL(context: Handle(Context), pointer: Pointer, name: Enum,
                size: Size, value: Pointer, size_ret: Pointer) -> Status, CAPTURED;
            264 clSetKernelArgMemPointerINTEL(kernel: Handle(Kernel), index: Uint, pointer: Pointer)
                -> Status, CAPTURED;
            265 clEnqueueMemFillINTEL(queue: Handle(Queue), pointer: Pointer, pattern: Pointer,
                pattern_size: Size, size: Size, num_events: Uint, wait_list: Handles(Event),
                event: NewEvent) -> Status, CAPTURED;
            266 clEnqueueMemcpyINTEL(queue: Handle(Queue), blocking: Uint, dst_ptr: Pointer,
                src_ptr: Pointer, size: Size, num_events: Uint, wait_list: Handles(Event),
                event: NewEvent) -> Status, CAPTURED;
            267 clEnqueueCommandBufferKHR(num_queues: Uint, queues: Handles(Queue),
                commands: Handle(CommandBuffer), num_events: Uint, wait_list: Handles(Event),
                event: NewEvent) -> Status, CAPTURED;
            268 clEnqueueMemsetINTEL(queue: Handle(Queue), pointer: Pointer, value: Int, size: Size,
                num_events: Uint, wait_list: Handles(Event), event: NewEvent) -> Status, CAPTURED;
            269 clEnqueueMigrateMemINTEL(queue: Handle(Queue), pointer: Pointer, size: Size,
                flags: Bits(Migration), num_events: Uint, wait_list: Handles(Event),
                event: NewEvent) -> Status, CAPTURED;
            270 clEnqueueMemAdviseINTEL(queue: Handle(Queue), pointer: Pointer, size: Size,
                advice: Uint, num_events: Uint, wait_list: Handles(Event), event: NewEvent)
                -> Status, CAPTURED;
            271 clCreateCommandBufferKHR(num_queues: Uint, queues: Handles(Queue),
                properties: PropertyList, errcode: Errcode) -> New(CommandBuffer), CAPTURED;
            272 clFinalizeCommandBufferKHR(commands: Handle(CommandBuffer)) -> Status, CAPTURED;
            273 clRetainCommandBufferKHR(commands: Handle(CommandBuffer)) -> Status, CAPTURED;
            274 clReleaseCommandBufferKHR(commands: Handle(CommandBuffer)) -> Status, CAPTURED;
            275 clUpdateMutableCommandsKHR(commands: Handle(CommandBuffer), count: Uint,
                types: Pointer, configs: Pointer) -> Status, CAPTURED;
            276 clCommandNDRangeKernelKHR(commands: Handle(CommandBuffer), queue: Handle(Queue),
                properties: PropertyList, kernel: Handle(Kernel), work_dim: Uint, offset: Dims,
                global: Dims, local: Dims, num_sync_points: Uint, sync_points: Pointer,
                sync_point: Pointer, handle: Pointer) -> Status, CAPTURED;
            277 clCommandBarrierWithWaitListKHR(commands: Handle(CommandBuffer),
                queue: Handle(Queue), properties: PropertyList, num_sync_points: Uint,
                sync_points: Pointer, sync_point: Pointer, handle: Pointer) -> Status, CAPTURED;
            278 clCommandCopyBufferKHR(commands: Handle(CommandBuffer), queue: Handle(Queue),
                properties: PropertyList, src: Handle(Memory), dst: Handle(Memory),
                src_offset: Size, dst_offset: Size, size: Size, num_sync_points: Uint,
                sync_points: Pointer, sync_point: Pointer, handle: Pointer) -> Status, CAPTURED;
            279 clCommandCopyBufferRectKHR(commands: Handle(CommandBuffer), queue: Handle(Queue),
                properties: PropertyList, src: Handle(Memory), dst: Handle(Memory),
                src_origin: Triple, dst_origin: Triple, region: Triple, src_row_pitch: Size,
                src_slice_pitch: Size, dst_row_pitch: Size, dst_slice_pitch: Size,
                num_sync_points: Uint, sync_points: Pointer, sync_point: Pointer, handle: Pointer)
                -> Status, CAPTURED;
            280 clCommandCopyBufferToImageKHR(commands: Handle(CommandBuffer), queue: Handle(Queue),
                properties: PropertyList, src: Handle(Memory), dst: Handle(Memory),
                src_offset: Size, dst_origin: Triple, region: Triple, num_sync_points: Uint,
                sync_points: Pointer, sync_point: Pointer, handle: Pointer) -> Status, CAPTURED;
            281 clCommandCopyImageKHR(commands: Handle(CommandBuffer), queue: Handle(Queue),
                properties: PropertyList, src: Handle(Memory), dst: Handle(Memory),
                src_origin: Triple, dst_origin: Triple, region: Triple, num_sync_points: Uint,
                sync_points: Pointer, sync_point: Pointer, handle: Pointer) -> Status, CAPTURED;
            282 clCommandCopyImageToBufferKHR(commands: Handle(CommandBuffer), queue: Handle(Queue),
                properties: PropertyList, src: Handle(Memory), dst: Handle(Memory),
                src_origin: Triple, region: Triple, dst_offset: Size, num_sync_points: Uint,
                sync_points: Pointer, sync_point: Pointer, handle: Pointer) -> Status, CAPTURED;
            283 clCommandFillBufferKHR(commands: Handle(CommandBuffer), queue: Handle(Queue),
                properties: PropertyList, memory: Handle(Memory), pattern: Pointer,
                pattern_size: Size, offset: Size, size: Size, num_sync_points: Uint,
                sync_points: Pointer, sync_point: Pointer, handle: Pointer) -> Status, CAPTURED;
            284 clCommandFillImageKHR(commands: Handle(CommandBuffer), queue: Handle(Queue),
                properties: PropertyList, memory: Handle(Memory), color: Pointer, origin: Triple,
                region: Triple, num_sync_points: Uint, sync_points: Pointer, sync_point: Pointer,
                handle: Pointer) -> Status, CAPTURED;
            285 clCommandSVMMemcpyKHR(commands: Handle(CommandBuffer), queue: Handle(Queue),
                properties: PropertyList, dst_ptr: Pointer, src_ptr: Pointer, size: Size,
                num_sync_points: Uint, sync_points: Pointer, sync_point: Pointer, handle: Pointer)
                -> Status, CAPTURED;
            286 clCommandSVMMemFillKHR(commands: Handle(CommandBuffer), queue: Handle(Queue),
                properties: PropertyList, pointer: Pointer, pattern: Pointer, pattern_size: Size,
                size: Size, num_sync_points: Uint, sync_points: Pointer, sync_point: Pointer,
                handle: Pointer) -> Status, CAPTURED;
            // Before version 0.9.5 of cl_khr_command_buffer, these had no properties.
            287 clCommandBarrierWithWaitListKHR_early(commands: Handle(CommandBuffer),
                queue: Handle(Queue), num_sync_points: Uint, sync_points: Pointer,
                sync_point: Pointer, handle: Pointer) -> Status, CAPTURED;
            288 clCommandCopyBufferKHR_early(commands: Handle(CommandBuffer), queue: Handle(Queue),
                src: Handle(Memory), dst: Handle(Memory), src_offset: Size, dst_offset: Size,
                size: Size, num_sync_points: Uint, sync_points: Pointer, sync_point: Pointer,
                handle: Pointer) -> Status, CAPTURED;
            289 clCommandCopyBufferRectKHR_early(commands: Handle(CommandBuffer),
                queue: Handle(Queue), src: Handle(Memory), dst: Handle(Memory), src_origin: Triple,
                dst_origin: Triple, region: Triple, src_row_pitch: Size, src_slice_pitch: Size,
                dst_row_pitch: Size, dst_slice_pitch: Size, num_sync_points: Uint,
                sync_points: Pointer, sync_point: Pointer, handle: Pointer) -> Status, CAPTURED;
            290 clCommandCopyBufferToImageKHR_early(commands: Handle(CommandBuffer),
                queue: Handle(Queue), src: Handle(Memory), dst: Handle(Memory), src_offset: Size,
                dst_origin: Triple, region: Triple, num_sync_points: Uint, sync_points: Pointer,
                sync_point: Pointer, handle: Pointer) -> Status, CAPTURED;
            291 clCommandCopyImageKHR_early(commands: Handle(CommandBuffer), queue: Handle(Queue),
                src: Handle(Memory), dst: Handle(Memory), src_origin: Triple, dst_origin: Triple,
                region: Triple, num_sync_points: Uint, sync_points: Pointer, sync_point: Pointer,
                handle: Pointer) -> Status, CAPTURED;
            292 clCommandCopyImageToBufferKHR_early(commands: Handle(CommandBuffer),
                queue: Handle(Queue), src: Handle(Memory), dst: Handle(Memory), src_origin: Triple,
                region: Triple, dst_offset: Size, num_sync_points: Uint, sync_points: Pointer,
                sync_point: Pointer, handle: Pointer) -> Status, CAPTURED;
            293 clCommandFillBufferKHR_early(commands: Handle(CommandBuffer), queue: Handle(Queue),
                memory: Handle(Memory), pattern: Pointer, pattern_size: Size, offset: Size,
                size: Size, num_sync_points: Uint, sync_points: Pointer, sync_point: Pointer,
                handle: Pointer) -> Status, CAPTURED;
            294 clCommandFillImageKHR_early(commands: Handle(CommandBuffer), queue: Handle(Queue),
                memory: Handle(Memory), color: Pointer, origin: Triple, region: Triple,
                num_sync_points: Uint, sync_points: Pointer, sync_point: Pointer, handle: Pointer)
                -> Status, CAPTURED;
            295 clCommandSVMMemcpyKHR_early(commands: Handle(CommandBuffer), queue: Handle(Queue),
                dst_ptr: Pointer, src_ptr: Pointer, size: Size, num_sync_points: Uint,
                sync_points: Pointer, sync_point: Pointer, handle: Pointer) -> Status, CAPTURED;
            296 clCommandSVMMemFillKHR_early(commands: Handle(CommandBuffer), queue: Handle(Queue),
                pointer: Pointer, pattern: Pointer, pattern_size: Size, size: Size,
                num_sync_points: Uint, sync_points: Pointer, sync_point: Pointer, handle: Pointer)
                -> Status, CAPTURED;
        }
    };
}
